"""The kinds gymnax, jumanji and pgx, each against its own library."""

import importlib.metadata
import socket

import jax
import jax.numpy as jnp
import library_envs
import numpy as np
import pytest
import yaml
from helpers import cli, only_diagnostic

import envspec

pytestmark = pytest.mark.slow
LANES = 4
KEYED = "wrappers: [{factory: 'library_envs:Keyed'}]\n"


def load(env, body=""):
    return envspec.load(yaml.safe_load(f"version: 1\nname: toy\nenv: {env}\n{body}"))


def observing(*sources):
    groups = {name.replace(".", "_"): {"terms": [{"name": "it", "from": name}]} for name in ("info.key", *sources)}
    return KEYED + yaml.safe_dump({"observations": groups})


def lanes_and_steps(pipeline, steps, choose):
    """Plays some lanes, and yields (before, action, after) for each lane and step."""
    env = pipeline.make_train(LANES)
    states, actions = [env.reset(jax.random.key(1))], []
    for step in range(steps):
        actions.append(choose(env, states[-1], step))
        states.append(env.step(states[-1], actions[-1]))
    names = ("obs", "final_obs", "reward", "terminated", "truncated", "done", "params", "action_mask")
    seen = [jax.device_get({name: getattr(state, name) for name in names}) for state in states]
    for lane in range(LANES):
        own = [jax.tree.map(lambda values: values[lane], each) for each in seen]  # noqa: B023
        own[0]["done"] = True
        yield from zip(own, np.asarray(actions)[:, lane], own[1:], strict=False)


def any_action(env, state, step):
    space = env.single_action_space
    space.seed(step)
    return np.stack([space.sample() for _ in range(LANES)])


def legal_action(env, state, step):
    heads = env.single_action_space.shape
    return library_envs.random_moves(state.action_mask.reshape(LANES, *heads, -1), step)


@pytest.mark.parametrize(
    ("name", "drawn"),
    [("CartPole-v1", ["masspole", "length"]), ("Pendulum-v1", ["m"]), ("Breakout-MinAtar", []), ("Catch-bsuite", [])],
)
def test_gymnax_steps_as_the_library_does_with_the_drawn_params(name, drawn):
    import gymnax

    terms = {each: {"target": f"attr.{each}", "scale": {"uniform": [0.5, 2]}} for each in drawn}
    body = observing("obs") + yaml.safe_dump({"randomize": terms})
    pipeline = load({"kind": "gymnax", "id": name, "kwargs": {"max_steps_in_episode": 17}}, body)
    (own, nominal), endings = gymnax.make(name), set()
    for before, action, after in lanes_and_steps(pipeline, 40, any_action):
        if before["done"]:
            values = {each: getattr(nominal, each) * before["params"][each].item() for each in drawn}
            params = nominal.replace(max_steps_in_episode=17, **values)
            if name == "CartPole-v1":
                masses = params.masspole + params.masscart, params.masspole * params.length
                params = params.replace(total_mass=masses[0], polemass_length=masses[1])
            obs, state = own.reset(key := library_envs.whole(before["obs"]["info_key"]), params)
            key = jax.random.fold_in(key, 2**32 - 1)
            np.testing.assert_allclose(before["obs"]["obs"].ravel(), np.ravel(obs), atol=1e-6)
        _, state, reward, terminated, truncated, info = own.step(key, state, action, params)
        key = jax.random.split(key)[1]
        np.testing.assert_allclose(after["final_obs"]["obs"].ravel(), np.ravel(info["final_observation"]), atol=1e-4)
        assert after["reward"] == pytest.approx(float(reward), abs=1e-3)
        assert (after["terminated"], after["truncated"]) == (terminated, truncated & ~terminated)
        endings |= {end for end in ("terminated", "truncated") if after[end]}
    assert endings >= ({"terminated", "truncated"} if name == "CartPole-v1" else set()) and endings


def test_gymnax_arguments_reach_the_constructor_and_the_params_with_what_derives_from_them():
    def first_steps(env, body=""):
        made = load(env, body).make_train(2)
        return made.step(made.reset(jax.random.key(0)), jnp.ones(2, int)).obs

    by_argument = first_steps("{kind: gymnax, id: CartPole-v1, kwargs: {masscart: 3}}")
    by_draw = first_steps("{kind: gymnax, id: CartPole-v1}", "randomize: {m: {target: attr.masscart, set: 3}}")
    np.testing.assert_allclose(by_argument, by_draw, atol=1e-7)
    assert abs(by_draw[:, 1] - 0.2 / 3).max() < 0.052  # one push of 10 N for 0.02 s, from a speed under 0.05
    deep_sea = load("{kind: gymnax, id: DeepSea-bsuite, kwargs: {size: 3, max_steps_in_episode: 9}}").make_train(1)
    assert (deep_sea.single_observation_space.shape, deep_sea.episode_length) == ((3, 3), 9)
    assert load("{kind: gymnax, factory: 'library_envs:low_gravity'}").make_train(1).episode_length == 7


@pytest.mark.parametrize(
    ("name", "part", "kwargs"),
    [
        ("Snake-v1", "grid", {"num_rows": 4, "num_cols": 4, "time_limit": 9}),
        ("Minesweeper-v0", "board", {}),  # its mask is one of whole actions
        ("Cleaner-v0", "grid", {"time_limit": 9}),  # its mask has a row for each part of an action
    ],
)
def test_jumanji_steps_as_the_library_does(name, part, kwargs):
    import jumanji

    body = observing(f"obs.{part}") + "actions: {mask: {from: obs.action_mask}}\n"
    if name == "Cleaner-v0":
        body += "randomize: {cost: {target: attr.penalty_per_timestep, add: {uniform: [1, 2]}}}"
    pipeline, own = load({"kind": "jumanji", "id": name, "kwargs": kwargs}, body), jumanji.make(name, **kwargs)
    reset, step, endings = jax.jit(own.reset), jax.jit(own.step), 0
    for before, action, after in lanes_and_steps(pipeline, 24, legal_action):
        if before["done"]:
            state, seen = reset(library_envs.whole(before["obs"]["info_key"]))
        np.testing.assert_array_equal(before["action_mask"], seen.observation.action_mask.ravel())
        state, seen = step(state, np.array(divmod(action, 10)) if name == "Minesweeper-v0" else action)
        np.testing.assert_allclose(after["final_obs"][f"obs_{part}"].ravel(), getattr(seen.observation, part).ravel())
        assert after["reward"] == pytest.approx(float(seen.reward) - before["params"].get("cost", 0), abs=1e-5)
        assert (after["done"], after["terminated"]) == (seen.last(), seen.last() & (seen.discount == 0))
        endings += after["done"]
    assert endings >= LANES


def test_a_jumanji_truncation_is_no_termination():
    env = load("{kind: jumanji, factory: 'library_envs:foragers_as_one'}", "episode: {length: 50}").make_train(2)
    state = env.reset(jax.random.key(0))
    for _ in range(5):
        state = env.step(state, jnp.zeros((2, 2), int))
    assert state.truncated.all() and not state.terminated.any()


@pytest.mark.parametrize("name", ["tic_tac_toe", "kuhn_poker", "connect_four", "minatar-breakout"])
def test_pgx_steps_as_the_library_does_from_the_policys_seat(name):
    import pgx

    own = pgx.make(name)
    opponent = {"opponent": "library_envs:last_legal"} if own.num_players > 1 else {}
    body = observing("obs") + "actions: {mask: {from: info.action_mask}}"
    init, step, openings, outcomes = jax.jit(own.init), jax.jit(own.step), set(), set()

    def answered(game, key, player):
        reward = game.rewards[player]
        while game.current_player != player and not game.terminated:
            game = step(game, library_envs.last_legal(game, None), key)
            reward += game.rewards[player]
        return game, reward

    for before, action, after in lanes_and_steps(load({"kind": "pgx", "id": name} | opponent, body), 30, legal_action):
        if before["done"]:
            game_key, seat_key, key = jax.random.split(library_envs.whole(before["obs"]["info_key"]), 3)
            player, game = jax.random.randint(seat_key, (), 0, own.num_players), init(game_key)
            openings.add(bool(game.current_player == player))
            game, _ = answered(game, key, player)
        np.testing.assert_array_equal(before["obs"]["obs"].ravel(), game.observation.ravel())
        np.testing.assert_array_equal(before["action_mask"], game.legal_action_mask)
        move_key, key = jax.random.split(key)
        game, reward = answered(step(game, action, move_key), key, player)
        assert (after["reward"], after["terminated"], after["truncated"]) == (reward, game.terminated, False)
        outcomes |= {float(reward)} if game.terminated else set()
    assert outcomes and (own.num_players == 1 or (min(outcomes) < 0 < max(outcomes) and openings == {True, False}))


def test_a_game_that_ends_before_the_policys_turn_is_dealt_again():
    env = load("{kind: pgx, id: leduc_holdem, opponent: 'library_envs:folds'}", "actions: {mask: {from: info.action_mask}}").make_train(32)  # fmt: skip
    state = env.step(env.reset(jax.random.key(0)), jnp.ones(32, int))  # the policy raises, and the opponent folds
    assert state.terminated.all() and (state.reward > 0).all()


def test_a_variant_changes_the_opponent_which_may_be_held_out():
    variants = """
actions: {mask: {from: info.action_mask}}
eval:
  first: {held_out: true, env: {opponent: 'library_envs:first_legal'}}
  again: {extends: first, env: {opponent: null}}
"""
    pipeline = load("{kind: pgx, id: tic_tac_toe}", variants)
    policy = envspec.Policy(lambda obs, mask, key, carry: (jnp.argmax(mask, axis=1), carry))
    report = envspec.evaluate(pipeline, policy, episodes=64, variants=["default", "first", "again"])
    # If both take the first free square, whoever begins wins on the diagonal 2, 4, 6.
    first = report["first"].episodes
    assert set(zip(first.returns.tolist(), first.lengths.tolist(), strict=True)) == {(1, 4), (-1, 3)}
    assert report["again"].mean == report["default"].mean != report["first"].mean


def test_check_finds_an_opponent_that_breaks_the_rules():
    body = "actions: {mask: {from: info.action_mask}}\neval: {bad: {env: {opponent: 'library_envs:always_the_centre'}}}"
    with pytest.raises(envspec.EnvspecError, match="always_the_centre makes an illegal move in"):
        envspec.check(load("{kind: pgx, id: tic_tac_toe, opponent: 'library_envs:first_legal'}", body))


def test_check_finds_an_illegal_opening_although_that_game_is_dealt_again():
    env = "{kind: pgx, id: leduc_holdem, opponent: 'library_envs:folds_before_any_bet'}"
    with pytest.raises(envspec.EnvspecError, match="folds_before_any_bet makes an illegal move in"):
        envspec.check(load(env, "actions: {mask: {from: info.action_mask}}"))


def test_a_draw_of_a_number_that_jumanji_has_copied_reaches_its_generator_too():
    body = "randomize: {c: {target: attr.max_capacity, set: {integers: [12, 20]}}}"
    state = load("{kind: jumanji, id: CVRP-v1}", body).make_train(8).reset(jax.random.key(0))
    assert state.obs["capacity"].tolist() == [1] * 8  # the vehicle's load, which the generator gives, over the env's
    demands = state.obs["demands"] * state.params["c"].reshape(8, 1)
    np.testing.assert_allclose(demands, demands.round(), atol=1e-5)


def test_a_length_beyond_jumanjis_own_limit_gets_a_warning():
    with pytest.warns(UserWarning, match="eval.long: no episode can last 50 env steps.*time_limit of 5"):
        load("{kind: jumanji, id: Maze-v0, kwargs: {time_limit: 5}}", "eval: {long: {episode: {length: 50}}}")


def test_a_total_mass_that_is_given_does_not_jump_under_a_small_draw():
    body = "randomize: {m: {target: attr.masscart, set: {choice: [1, 1.001]}}}"
    pipeline = load("{kind: gymnax, id: CartPole-v1, kwargs: {total_mass: 5.0}}", body)
    before = (env := pipeline.make_train(16)).reset(jax.random.key(0))
    gained = env.step(before, jnp.ones(16, int)).obs[:, 1] - before.obs[:, 1]
    np.testing.assert_allclose(gained, 10 / 5 * 0.02, rtol=0.05)
    assert len(set(np.ravel(before.params["m"]))) == 2 and pipeline.layout.period_us == 20_000


def test_the_starter_of_an_env_with_idle_agents_plays_whole_episodes(tmp_path):
    assert cli("init", "jumanji", "MMST-v0", "--out", tmp_path / "spec.yaml").exit_code == 0
    played = envspec.evaluate(envspec.load(tmp_path / "spec.yaml"), "random", 16, variants=["default"])["default"]
    assert played.episodes.faults["empty_mask"].any() and played.episodes.lengths.max() == 70


def test_sb3_trains_on_snakes_starter_and_warns_of_its_own_observation(tmp_path):
    from sb3_contrib import MaskablePPO

    from envspec.adapters import sb3

    assert cli("init", "jumanji", "Snake-v1", "--out", tmp_path / "spec.yaml").exit_code == 0
    env = sb3.make_pair(envspec.load(tmp_path / "spec.yaml"), 2)[0]
    assert MaskablePPO("MlpPolicy", env, n_steps=4, batch_size=8, n_epochs=1).learn(8).num_timesteps == 8
    with pytest.warns(UserWarning, match="a number without an axis"):
        sb3.make_pair(envspec.load(tmp_path / "spec.yaml", {"observations": None}), 2)


def test_tasks_are_drawn_params():
    body = "randomize: {g: {target: attr.g, per: task, set: {uniform: [1, 20]}}}\ntasks: {train: 3, test: 2}"
    env = load("{kind: gymnax, id: Pendulum-v1}", body).make_train(4)
    state = env.reset(jax.random.key(0), tasks=jnp.array([0, 1, 0, 1]))
    gravity, sine = np.ravel(state.params["g"]), state.obs[:, 1]
    assert gravity[0] == gravity[2] != gravity[1]
    gain = env.step(state, jnp.zeros((4, 1))).obs[:, 2] - state.obs[:, 2]
    np.testing.assert_allclose(gain, 1.5 * gravity * sine * 0.05, atol=1e-5)


TIC_TAC_TOE, CARTPOLE = "{kind: pgx, id: tic_tac_toe}", "{kind: gymnax, id: CartPole-v1}"


@pytest.mark.parametrize(
    ("env", "body", "expected"),
    [
        ("{kind: gymnax, id: Cartpole-v1}", "", "did you mean 'CartPole-v1'"),
        ("{kind: gymnax, id: CartPole-v1, kwargs: {lenght: 1}}", "", "did you mean 'length'"),
        ("{kind: gymnax, factory: 'library_envs:flattened_cartpole'}", "", "return the bare env"),
        (CARTPOLE, "randomize: {a: {target: attr.total_mass, scale: 2}}", "derived from other"),
        (CARTPOLE, "randomize: {a: {target: attr.max_steps_in_episode, scale: 2}}", "is the time limit"),
        (CARTPOLE, "randomize: {a: {target: body.mass, scale: 2}}", "needs a MuJoCo model"),
        (CARTPOLE, "eval: {a: {env: {opponent: random}}}", "only `kind: pgx`"),
        ("{kind: gymnax, id: CartPole-v1, opponent: random}", "", "only `kind: pgx`"),
        ("{kind: jumanji, id: Connector-v3}", "", "each of 10 agents"),
        ("{kind: jumanji, factory: 'library_envs:self_resetting_snake'}", "", "return the bare env"),
        ("{kind: jumanji, id: Minesweeper-v0}", "randomize: {a: {target: attr.num_mines, add: 1}}", "cannot take a traced"),
        ("{kind: jumanji, id: CVRP-v1}", "randomize: {a: {target: attr.generator.max_capacity, add: 1}}", "write attr.max_capacity"),
        ("{kind: jumanji, id: Snake-v1}", "randomize: {a: {target: attr.num_rows, add: 1}}", "cannot take a traced"),
        ("{kind: jumanji, factory: 'library_envs:foragers_as_one'}", "randomize: {a: {target: attr.penalty, add: 1}}", "attr._env.penalty"),
        ("{kind: pgx, id: go_9x9, kwargs: {komi: 5}}", "", "pgx.go:Go"),
        ("{kind: pgx, id: '2048', opponent: 'library_envs:first_legal'}", "", "has one player"),
        ("{kind: pgx, id: tic_tac_toe, opponent: greedy}", "", "no opponent 'greedy'"),
        (TIC_TAC_TOE, "eval: {a: {env: {opponent: 'library_envs:logits'}}}", "return one integer"),
        (TIC_TAC_TOE, "eval: {a: {env: {opponent: 'library_envs:frist_legal'}}}", "did you mean 'first_legal'"),
        (TIC_TAC_TOE, "eval: {a: {held_out: true, env: {opponent: random}}}", "not held out"),
    ],
)  # fmt: skip
def test_mistakes(env, body, expected):
    assert expected in str(only_diagnostic(lambda: load(env, body)))


@pytest.mark.parametrize(
    ("kind", "package", "command"),
    [("gymnax", "gymnax", "gymnax"), ("jumanji", "dm-tree", "jumanji dm-tree"), ("pgx", "pgx", "pgx")],
)
def test_a_missing_extra_names_the_install_command(kind, package, command, monkeypatch):
    version = importlib.metadata.version
    monkeypatch.setattr(importlib.metadata, "version", lambda name: version("no such" if name == package else name))
    found = only_diagnostic(lambda: load({"kind": kind, "id": "any"}))
    assert found.message == f"{package} is not installed" and f"pip install {command};" in found.hint


@pytest.mark.parametrize(
    ("kind", "name", "line"),
    [
        ("gymnax", "CartPole-v1", "attr.masscart"),
        ("jumanji", "Maze-v0", "obs.action_mask"),
        ("pgx", "tic_tac_toe", "info.action_mask"),
    ],
)
def test_from_init_to_a_report(kind, name, line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for command in (
        f"init {kind} {name} --out a.yaml",
        "build a.yaml",
        "check a.yaml",
        "eval a.yaml --policy random --episodes 8 --out report",
    ):
        assert (result := cli(*command.split())).exit_code == 0, result.output
    assert line in (tmp_path / "a.yaml").read_text() and (tmp_path / "report/report.html").exists()


def registry_of(kind):
    library = importlib.import_module(kind)
    if kind == "gymnax":
        return library.registered_envs
    return sorted(library.registered_environments()) if kind == "jumanji" else library.available_envs()


DOWNLOADS = ["MNISTBandit-bsuite", "Sokoban-v0"]
REFUSED = dict.fromkeys(["Connector-v3", "LevelBasedForaging-v0", "SearchAndRescue-v0"], "a reward for each of")


@pytest.mark.all_envs
@pytest.mark.parametrize("kind", ["gymnax", "jumanji", "pgx"])
def test_each_env_of_a_registry_works_or_is_refused_with_the_reason(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(socket, "socket", None)  # no test downloads anything
    failures = {}
    for name in (name for name in registry_of(kind) if name not in DOWNLOADS):
        result = cli("init", kind, name, "--out", f"{name}.yaml")
        result = cli("build", f"{name}.yaml") if result.exit_code == 0 else result
        if result.exit_code:
            failures[name] = " ".join(result.output.split())
            continue
        env = envspec.load(f"{name}.yaml").make_train(2)
        action = jax.tree.map(lambda one: np.stack([one, one]), env.single_action_space.sample())
        assert jax.eval_shape(env.step, jax.eval_shape(env.reset, jax.random.key(0)), action).reward.shape == (2,)
    assert {name: text for name, text in failures.items() if REFUSED.get(name, "?!") not in text} == {}

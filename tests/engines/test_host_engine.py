"""What only the host engine promises: Gymnasium's conventions, its spaces, attributes and workers."""

import copy

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers.vector import DictInfoToList, RecordEpisodeStatistics
from helpers import END, EXAMPLES, NAN_REWARD, Rig, commands, only_diagnostic, python, series
from numpy.testing import assert_allclose, assert_array_equal

import envspec
from envspec.adapters.gymnasium import make_env
from envspec.engines.host.vector import batch_of
from envspec.pipeline import program_of

pytestmark = pytest.mark.smoke

STAGED = """
episode: {length: 4}
actions: {delay: 1}
rewards: {normalize: {gamma: 1}}
observations:
  policy: {history: 2, terms: [{name: t, from: "obs[0]", delay: 1}, {name: got, from: "obs[3]"}, {name: a, from: "action[0]"}]}
"""


@pytest.fixture
def by_id(tmp_path):
    def load(env_id, body=""):
        (path := tmp_path / "spec.yaml").write_text(
            f"version: 1\nname: x\nenv: {{kind: gymnasium, id: {env_id}}}\n{body}"
        )
        return envspec.load(path)

    return load


def test_the_filler_step_enters_no_statistic_history_or_delay(load):
    env = load("gymnasium", STAGED).make_train(1)
    assert env.metadata["autoreset_mode"] is AutoresetMode.NEXT_STEP
    first, _ = env.reset(seed=0)
    episodes = []
    for _ in range(3):
        steps = [env.step([[t, 0]]) for t in (1, 2, 3, 4)]
        episodes.append([step[0].tolist() for step in steps])
        assert (steps[-1][3][0], steps[-1][4]["episode_length"][0]) == (True, 4)
        obs, reward, terminated, truncated, _ = env.step([[99, END]])
        assert (obs.tolist(), reward[0], terminated[0], truncated[0]) == (first.tolist(), 0, False, False)
    assert episodes[0] == episodes[1] == episodes[2]
    assert (env.stats.returns.count, env.stats.returns.mean) == (12, pytest.approx(2.5))


def test_all_three_autoreset_modes_play_the_same_episodes(load):
    body = "randomize: {m: {target: body.mass, set: {integers: [1, 50]}}}\nobservations: {policy: {terms: [{name: o, from: obs, noise: {normal: {}}}]}}"
    pipeline, seen = load("gymnasium", body, ends_at="mass"), []
    for mode in AutoresetMode:
        env = pipeline.make_train(3, autoreset_mode=mode)
        lanes = [[tuple(row)] for row in env.reset(seed=0)[0]]
        for _ in range(150):
            obs, _, done, _, info = env.step(np.zeros((3, 2)))
            for lane, record in enumerate(lanes):
                record += [tuple(info["final_obs"][lane])] if "final_obs" in info and done[lane] else []
                record.append(tuple(obs[lane]))
            if mode is AutoresetMode.DISABLED and done.any():
                with pytest.raises(envspec.EnvspecError, match="needs a reset"):
                    env.step(np.zeros((3, 2)))
                obs = env.reset(options={"reset_mask": done})[0]
                for lane in np.flatnonzero(done):
                    lanes[lane].append(tuple(obs[lane]))
        seen.append([record[:150] for record in lanes])
    assert seen[0] == seen[1] == seen[2]


def test_gymnasiums_own_vector_wrappers_work(load):
    env = DictInfoToList(
        RecordEpisodeStatistics(
            load("gymnasium", "episode: {length: 3}\nrandomize: {m: {target: body.mass, add: 1}}").make_train(2)
        )
    )
    env.reset(seed=0)
    infos = [env.step(np.zeros((2, 2)))[4] for _ in range(7)][-1]
    assert (infos[1]["episode"]["r"], infos[1]["params"]["m"].tolist(), infos[1]["counter"]) == (3, [1], 13)


def test_the_final_info_survives_an_env_that_reuses_its_dict(load):
    env = load("gymnasium", "episode: {length: 1}").make_train(2, autoreset_mode="same_step")
    env.reset(seed=0)
    info = env.step(np.zeros((2, 2)))[4]
    assert (info["counter"].tolist(), info["final_info"]["counter"].tolist()) == ([10, 10], [11, 11])


@pytest.mark.parametrize("size", [32, 10])
def test_the_mask_never_takes_the_observations_place(load, size):
    env = load("gymnasium", "actions: {mask: {from: obs.action_mask}}", "MaskLast", size=size).make_train(2)
    obs, info = env.reset(seed=0)
    assert (obs[0].tolist(), info["action_mask"][0].tolist()) == (list(range(size)), [0, 1] * 5)
    unmasked = load("gymnasium", "", "MaskLast", size=size).make_train(2)
    assert list(unmasked.reset(seed=0)[0]) == list(unmasked.single_observation_space) == ["action_mask", "observations"]


@pytest.mark.parametrize("action", ["box", "multi", "nested"])
@pytest.mark.parametrize("body", ["", "episode: {action_repeat: 2}", "actions: {delay: 1}"])
def test_an_env_that_writes_to_its_action_cannot_reach_the_callers(load, action, body):
    body += "\nobservations: {policy: {terms: [{name: a, from: action}]}}"
    env = load("gymnasium", body, "Spaces", action=action, scribbles=True).make_train(3)
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(3):
        actions = env.action_space.sample()
        kept = copy.deepcopy(actions)
        obs = env.step(actions)[0]
        assert data_equivalence(actions, kept, exact=True)
        for lane, single in enumerate(gymnasium.vector.utils.iterate(env.action_space, kept)):
            ordered = (
                spaces.Dict(dict(sorted(env.single_action_space.items())))
                if action == "nested"
                else env.single_action_space
            )
            assert_allclose(obs[lane], spaces.flatten(ordered, single))


@pytest.mark.parametrize(("obs", "action"), [("image", "binary"), ("discrete", "multi"), ("nested", "nested")])
def test_every_space_passes_through_with_its_types(load, obs, action):
    pipeline = load("gymnasium", "episode: {length: 3}", "Spaces", obs=obs, action=action)
    env = pipeline.make_train(2)
    assert env.single_observation_space == env.get_attr("observation_space")[0]
    env.reset(seed=0)
    batch = env.step(env.action_space.sample())[0]
    assert batch in env.observation_space
    assert data_equivalence(
        list(gymnasium.vector.utils.iterate(env.observation_space, batch)), list(env.get_attr("last"))
    )
    check_env(make_env(pipeline), skip_render_check=True)


def test_nested_and_discrete_observations_flatten_as_gymnasium_does(load):
    body = "observations: {policy: {terms: [{name: all, from: obs}, {name: part, from: 'obs.a.x[1]'}, {name: first, from: obs.z.0}]}}"
    pipeline = load("gymnasium", body, "Spaces", obs="nested")
    env = pipeline.make_train(1)
    obs, last, space = env.reset(seed=3)[0][0], env.get_attr("last")[0], env.get_attr("observation_space")[0]
    parts = [spaces.flatten(space["a"][key], last["a"][key]) for key in "xy"] + [spaces.flatten(space["z"], last["z"])]
    assert_array_equal(obs, np.concatenate([*parts, np.eye(3)[last["a"]["x"][1]], np.eye(2)[last["z"][0]]]))
    assert pipeline.layout.slots("policy")[-2:] == ("first[0]=0", "first[0]=1")
    assert "Text" in only_diagnostic(lambda: load("gymnasium", "", "Spaces", obs="text")).message


@pytest.mark.parametrize(
    ("history", "join"), [("2", np.stack), ("{length: 2, axis: -1}", np.dstack), ("{length: 2, axis: 0}", np.vstack)]
)
def test_images_keep_their_dtype_and_stack_on_an_axis(load, history, join):
    body = f"""
    observations:
      clean: {{flatten: false, history: {history}, terms: [{{name: image, from: obs}}]}}
      noisy: {{flatten: false, terms: [{{name: image, from: obs, noise: {{uniform: [-9, 9]}}}}]}}
      unit: {{flatten: false, terms: [{{name: image, from: obs, offset: 255, scale: -0.5}}]}}
    """
    env = load("gymnasium", body, "Spaces", obs="image").make_train(1)
    env.reset(seed=0)
    first, obs, second = env.get_attr("last")[0], env.step(np.zeros((1, 2), np.float32))[0], env.get_attr("last")[0]
    assert_array_equal(obs["clean"][0], join([first, second]), strict=True)
    assert obs in env.observation_space
    assert 0 < np.abs(obs["noisy"][0].astype(int) - second).max() <= 9
    assert env.single_observation_space["unit"] == spaces.Box(0, 127.5, (4, 5, 3))


def test_cartpoles_derived_attributes_follow():
    env = envspec.load(EXAMPLES / "cartpole.yaml").make_train(3)
    params = env.reset(seed=0)[1]["params"]
    for lane, cart in enumerate(env.get_attr("unwrapped")):
        assert (cart.length, cart.masscart) == (0.5 * params["pole_length"][lane, 0], params["cart_mass"][lane, 0])
        assert (cart.total_mass, cart.polemass_length) == (cart.masscart + 0.1, 0.1 * cart.length)


def test_an_attribute_of_a_wrapper_and_of_an_array_can_be_drawn(load):
    body = """
    wrappers: [{factory: "host_envs:Bonus"}]
    randomize:
      bonus: {target: attr.amount, scale: 3}
      steps: {target: attr.ends_at, add: {integers: [1, 1]}}
      slot: {target: attr.model.geom_friction, select: 1, axes: x, set: 0.25}
    """
    rig = Rig(load("gymnasium", body.replace("      slot", "      #"), ends_at=2), 1)
    assert series(rig.run(3), "terminated")[:, 0].tolist() == [False, False, True]
    assert (rig.step().reward[0], rig.env.get_attr("ends_at")) == (4, (3,))
    assert Rig(load("gymnasium", body, ends_at=2), 1).env.get_attr("model")[0].geom_friction[:, 0].tolist() == [1, 0.25]


def test_the_specs_length_replaces_the_registrys(by_id):
    def length(body):
        return envspec.evaluate(by_id("Pendulum-v1", body), lambda obs: obs[:, :1], 1, variants=["default"])[
            "default"
        ].episodes.lengths[0]

    assert [length(body) for body in ("", "episode: {length: 250}", "episode: {action_repeat: 4}")] == [200, 250, 50]


def test_the_eval_env_of_a_pair_reads_the_train_envs_statistics_and_never_writes_them():
    train, evaluation = envspec.load(EXAMPLES / "cartpole.yaml").make_pair(4, 2)
    train.reset(seed=0)
    evaluation.reset(seed=0)
    for _ in range(5):
        train.step(np.ones(4, int))
        evaluation.step(np.ones(2, int))
    assert evaluation.stats is train.stats
    assert train.stats.observations["policy"].count == 6 * 4


def test_a_factory_that_returns_one_object_twice_is_refused(load):
    with pytest.raises(envspec.EnvspecError, match="same env object twice"):
        load("gymnasium", env="singleton").make_pair()


def test_a_train_only_wrapper_may_not_change_the_layout(load):
    found = only_diagnostic(lambda: load("gymnasium", "wrappers: [{factory: 'host_envs:first_two', train_only: true}]"))
    assert (found.code, found.path) == ("variant-change", "wrappers[0].train_only")


def test_on_nan_error_raises_with_the_lane(load):
    with pytest.raises(envspec.EnvspecError, match=r"NaN.* in lane 1 at step 1"):
        Rig(load("gymnasium", "episode: {on_nan: error}"), 2).step(commands(0, NAN_REWARD))


@pytest.mark.filterwarnings("ignore:.*unstable")
def test_mujocos_silent_restart_counts_as_a_nan(load, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo writes a log
    view = Rig(load("gymnasium", "pushes: {p: {select: box, force: 1e20, every: 1}}", "Robot", xml="FLOATING"), 1).run(
        2
    )[-1]
    assert (view.terminated[0], view.errors["nan"][0]) == (True, 1)


def test_no_global_random_state_is_touched_and_jax_is_never_imported():
    code = """
    import random, sys, numpy as np, envspec
    before = np.random.get_state()[1].tolist(), random.getstate()
    env = envspec.load(sys.argv[1]).make_train(2)
    env.reset()
    env.step(np.zeros((2, 3)))
    print(before == (np.random.get_state()[1].tolist(), random.getstate()), "jax" in sys.modules)
    """
    assert python(code, EXAMPLES / "hopper_mujoco.yaml").split()[-2:] == ["True", "False"]


@pytest.mark.slow
def test_workers_give_the_same_results():
    pipeline = envspec.load(EXAMPLES / "hopper_mujoco.yaml")
    rigs = [Rig(pipeline, 3, workers=workers) for workers in (0, 2)]
    here, there = ([rig.step(np.ones((3, 3))) for _ in range(60)] for rig in rigs)
    assert series(here, "done").any()
    assert all(
        data_equivalence(a.obs, b.obs, exact=True) and (a.reward == b.reward).all()
        for a, b in zip(here, there, strict=True)
    )
    with pytest.raises(AttributeError):
        rigs[1].env.get_attr("no_such_thing")
    assert rigs[1].env.get_attr("frame_skip") == (4, 4, 4)
    rigs[1].env.close()


@pytest.mark.slow
def test_a_worker_that_dies_gives_an_error(load):
    rig = Rig(load("gymnasium", env="Broken", habit="crashes"), 2, workers=1)
    with pytest.raises(RuntimeError, match="worker 0 died with exit code 3"):
        rig.step()
    rig.env.close()


def test_rendering_passes_through(load):
    env = make_env(load("gymnasium"), render_mode="ansi")
    env.reset(seed=0)
    env.step([0, 0])
    assert (env.render(), env.t) == ("step 1", 1)


@pytest.mark.parametrize("name", ["cartpole", "taxi", "hopper_mujoco", "pendulum_tasks"])
def test_gymnasiums_env_checker_passes(name, tmp_path):
    pipeline = envspec.load(EXAMPLES / f"{name}.yaml")
    if name == "taxi":  # the checker samples actions without the mask
        (path := tmp_path / "taxi.yaml").write_text(
            f"extends: {EXAMPLES / 'taxi.yaml'}\nactions: {{mask: {{on_illegal: allow}}}}"
        )
        pipeline = envspec.load(path)
    check_env(make_env(pipeline, "default", stats=Rig(pipeline, 8).first.stats), skip_render_check=True)


def registered():
    """The classic-control, toy-text and MuJoCo envs, less those that need the old mujoco-py."""
    families = ("gymnasium.envs.classic_control", "gymnasium.envs.toy_text", "gymnasium.envs.mujoco.")
    specs = [spec for spec in gymnasium.registry.values() if str(spec.entry_point).startswith(families)]
    return [spec.id for spec in specs if spec.version >= 4 or "mujoco" not in spec.entry_point]


@pytest.mark.filterwarnings("ignore:.*out of date")
@pytest.mark.parametrize(
    "env_id", [env_id for env_id in registered() if env_id != "Pusher-v4"]
)  # that one needs mujoco<3
def test_a_three_line_spec_is_the_bare_env(by_id, env_id):
    ours, bare = make_env(by_id(env_id)), gymnasium.make(env_id)
    assert (ours.observation_space, ours.action_space) == (bare.observation_space, bare.action_space)
    assert_array_equal(ours.reset(seed=7)[0], bare.reset(seed=7)[0])
    bare.action_space.seed(0)
    for _ in range(250):
        action = bare.action_space.sample()
        found, expected = ours.step(action), bare.step(action)
        assert_array_equal(found[0], expected[0])
        assert found[1:4] == (expected[1], expected[2], expected[3] and not expected[2])
        if any(found[2:4]):
            break


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("randomize: {m: {target: attr.settings.mass, scale: 2}}", "all the envs share one settings"),
        ("randomize: {m: {target: attr.fixed, scale: 2}}", "has no setter"),
        ("randomize: {m: {target: attr.goal, add: 2}}\ntasks: {from: 'host_envs:goals'}", "set_task changes attr.goal"),
    ],
)
def test_an_attribute_that_a_lane_cannot_own_is_refused(load, body, words):
    assert words in only_diagnostic(lambda: load("gymnasium", body, "Awkward")).message


def test_an_info_keeps_its_fractions_and_its_own_params(load):
    body = "observations: {policy: {flatten: false, terms: [{name: s, from: info.speed}]}}"
    env = load("gymnasium", body, "Awkward").make_train()
    env.reset(seed=0)
    obs, *_, info = env.step([[1.0]])
    assert (obs.tolist(), info["params"].tolist()) == ([0.75], [5])


def test_a_time_limit_under_a_wrapper_stays_unless_the_spec_replaces_it(load):
    pipeline = load("gymnasium", "eval: {long: {episode: {length: 120}}}", "skipping_pendulum")
    report = envspec.evaluate(pipeline, lambda obs: obs[:, :1], 1, variants=["default", "long", "nominal"])
    assert [report[name].episodes.lengths[0] for name in report.variants] == [100, 120, 100]


def test_the_size_of_a_discrete_observation_is_part_of_the_layout(by_id):
    found = only_diagnostic(lambda: by_id("FrozenLake-v1", "eval: {big: {env: {kwargs: {map_name: 8x8}}}}"))
    assert (found.code, found.path) == ("variant-change", "eval.big.env.kwargs")
    with pytest.raises(envspec.EnvspecError, match="whole number from 0 to 15"):
        envspec.Runtime(by_id("FrozenLake-v1").layout).observe({"obs": 16})


def test_the_filler_step_adds_only_the_new_start_to_the_statistics(load):
    body = "episode: {length: 4}\nobservations: {policy: {normalize: true, terms: [{name: t, from: 'obs[0]'}]}}"
    env = load("gymnasium", body).make_train(1)
    env.reset(seed=0)
    for _ in range(4 + 1 + 4 + 1 + 4):
        env.step(commands(0))
    moments = env.stats.observations["policy"]
    assert_allclose([moments.count, moments.mean[0], moments.variance[0]], [15, 2, 2])


def test_a_0_d_reward_comes_out_as_a_plain_number(load):
    from envspec.adapters.gymnasium import make_env

    env = make_env(load("gymnasium", "wrappers: [{factory: 'host_envs:Bonus'}]"))
    env.reset(seed=0)
    assert type(env.step([0, 0])[1]) is float


def test_a_value_beyond_its_bounds_is_not_cut_by_noise_that_is_off(load):
    body = "episode: {length: 1}\nobservations: {policy: {flatten: false, terms: [{name: o, from: obs, noise: 0.1}]}}"
    pipeline, seen = load("gymnasium", body + "\nwrappers: [{factory: 'host_envs:narrow'}]"), []
    envspec.evaluate(pipeline, lambda obs: seen.append(obs) or commands(0), 1, variants=["nominal"])
    assert seen[0][0, 1] == Rig(pipeline, 1, "nominal").first.obs[0, 1] == 2


def test_a_step_of_four_values_is_refused(load):
    env = load("gymnasium", env="OldStyle").make_train(1)
    env.reset(seed=0)
    with pytest.raises(envspec.EnvspecError, match="terminated, truncated and info"):
        env.step([0])


def test_new_values_take_the_place_of_the_draws_that_were_made_ahead(load):
    body = """
    randomize: {m: {target: body.mass, set: {uniform: [1, 2]}}}
    observations: {policy: {terms: [{name: t, from: time, noise: {uniform: [0, 0.25]}}]}}
    eval: {wide: {randomize: {m: {set: {uniform: [5, 6]}}}, observations: {policy: {t: {noise: {uniform: [0.5, 0.75]}}}}}}
    """
    pipeline = load("gymnasium", body, ends_at=2)
    env, program = pipeline.make_train(2, autoreset_mode="same_step"), program_of(pipeline)
    env.reset(seed=0)
    batch_of(env).lanes.set_values(program.plan(program.variant("wide")).values)
    obs, *_, info = env.step(np.zeros((2, 2)))
    assert (obs > 1.5).all() and (info["params"]["m"] < 2).all()  # the episodes under way keep their own draws
    obs, *_, info = env.step(np.zeros((2, 2)))
    assert (obs > 0.5).all() and (info["params"]["m"] > 5).all()


def test_a_single_envs_private_attributes_are_the_inner_envs(load):
    env = make_env(load("gymnasium", env="gymnasium.envs.mujoco.hopper_v5:HopperEnv"))
    env._healthy_reward = 7.0
    env.reset(seed=0)
    assert env._healthy_reward == env.step(np.zeros(3))[4]["reward_survive"] == 7

"""`envspec check`: it passes the examples, and each check fails on an env that is broken on purpose."""

import json

import pytest
from helpers import EXAMPLES, cli
from models import BOX_ON_FLOOR

import envspec

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*dead-term")
ON_HOST = {"cartpole", "cartpole_fixed", "hopper_mujoco", "pendulum_tasks", "reach", "taxi"}


def failure(pipeline):
    with pytest.raises(envspec.EnvspecError) as caught:
        envspec.check(pipeline)
    (failed,) = [verdict for verdict in caught.value.verdicts if verdict.status == "fail"]
    return failed


def examples():
    """A legged robot on JAX compiles for over a minute, so only `make test-envs` checks those."""
    for name in sorted(path.stem for path in EXAMPLES.glob("*.yaml")):
        marks = [] if name in ON_HOST else [pytest.mark.slow]
        if name in ("go1", "hopper"):
            marks.append(pytest.mark.all_envs)
        yield pytest.param(name, marks=marks)


@pytest.mark.parametrize("name", list(examples()))
def test_every_example_passes(name, tmp_path):
    spec = EXAMPLES / f"{name}.yaml"
    if name == "go1":  # the real task, without its download
        (spec := tmp_path / "go1.yaml").write_text(
            f"extends: {EXAMPLES / 'go1.yaml'}\nenv: {{factory: 'jax_envs:go1'}}"
        )
    others = [(verdict.check, verdict.status) for verdict in envspec.check(spec) if verdict.status != "pass"]
    assert others == ([("starts", "acknowledged")] if name == "ant_task" else [])  # it keeps Gymnasium's start


MASS = "randomize: {mass: {target: body.mass, scale: {uniform: [0.5, 1.5]}}}"


@pytest.mark.parametrize(
    ("kind", "habit", "check", "words"),
    [
        ("gymnasium", "changes its shape", "layout", "must have the shape (4,)"),
        ("gymnasium", "raises", "layout", "KeyError: 'no such thing' ("),
        ("gymnasium", "changes its action", "action", "Broken changes its action"),
        ("gymnasium", "leaves its space", "spaces", "outside Box"),
        ("gymnasium", "ignores its seed", "seed", "ignores its seed"),
        ("gymnasium", "diverges when heavy", "finite", "the high ends"),
        ("brax", "counts on itself", "pure", "assigns to the env's steps"),
        ("brax", "draws from numpy", "pure", "two traces"),
        ("brax", "leaks", "pure", "leaks a tracer"),
        ("brax", "grows its state", "traced-once", "state.info['late']"),
    ],
)
def test_a_broken_env_fails_the_check_for_it(load, kind, habit, check, words):
    failed = failure(load(kind, MASS, "Broken", habit=habit))
    assert (failed.check, words in failed.message) == (check, True), failed


def test_a_train_only_wrapper_must_leave_observations_alone(load, kind):
    body = "wrappers: [{name: mine, factory: '%s_envs:%s', train_only: true}]"
    module = "host" if kind == "gymnasium" else "jax"
    assert "train-only" in [verdict.check for verdict in envspec.check(load(kind, body % (module, "Bonus")))]
    assert (
        failure(load(kind, body % (module, "Doubled"))).message
        == "the observations of policy differ at step 1 without mine"
    )


def test_outranked_friction_is_dead_and_the_remedies_are_named(load):
    body = "randomize: {grip: {target: geom.friction, select: %s, set: {uniform: [0.2, 0.8]}, shared: true}}\nactions: {scale: 50}"
    with pytest.warns(UserWarning, match="grip is dead.*outranked by floor"):
        failed = failure(load("gymnasium", body % "box", "Robot", xml="BOX_ON_FLOOR"))
    assert all(remedy in failed.hint for remedy in ("both geoms", "priority", "pair.friction"))
    assert "rare" not in failed.hint
    assert (
        envspec.check(load("gymnasium", body % "[box, floor]", "Robot", xml="BOX_ON_FLOOR"))[-1].subject
        == "randomize.grip"
    )


def test_a_friction_that_is_partly_outranked_and_shows_no_effect_gets_that_cause(load):
    body = "randomize: {grip: {target: geom.friction, select: box, set: {uniform: [0.5, 2]}}}\nepisode: {length: 3}"
    in_the_air = BOX_ON_FLOOR.replace('pos="0 0 .1"', 'pos="0 0 9"')
    failed = failure(load("gymnasium", body, "Robot", xml=in_the_air))
    assert failed.message.startswith("no effect seen") and "outranked by floor" in failed.message
    assert "priority" in failed.hint and "rare" not in failed.hint


def test_a_scaled_zero_and_a_neutral_term_are_dead_even_if_rare(load):
    for term, words in (
        ("world.density, scale: {uniform: [1, 2]}", "which is zero"),
        ("body.mass, add: 0", "in every variant"),
    ):
        failed = failure(
            load("gymnasium", f"randomize: {{t: {{target: {term}, rare: true}}}}", "Robot", xml="ONE_SERVO")
        )
        assert failed.message.startswith("dead")
        assert words in failed.message


def test_a_force_that_the_env_overwrites_or_that_never_comes_fails(load, kind):
    body = "episode: {length: 5}\npushes: {p: {select: box, force: 9, every: %d}}"
    assert (
        "overwrites xfrc_applied" in failure(load(kind, body % 2, "Robot", xml="FLOATING", clears_forces=True)).message
    )
    assert "episodes end after 5" in failure(load("gymnasium", body % 5, "Robot", xml="FLOATING")).message


def test_a_term_seen_only_through_param_is_not_taken_for_live_and_may_be_acknowledged(load):
    body = """
    episode: {length: 5}
    randomize: {limit: {target: attr.threshold, scale: {uniform: [1, 2]}, rare: %s}}
    observations: {policy: {terms: [{name: limit, from: param.limit}]}}
    """
    failed = failure(load("gymnasium", body % "false", "Broken", habit="none"))
    assert (failed.message.startswith("no effect seen"), "dead" in failed.message, "`rare: true`" in failed.hint) == (
        True,
        False,
        True,
    )
    assert envspec.check(load("gymnasium", body % "true", "Broken", habit="none"))[-1].status == "acknowledged"


def test_noise_that_a_clip_hides_fails(load):
    body = "episode: {length: 3}\nobservations: {policy: {terms: [{name: m, from: 'obs[1]', noise: {uniform: [0, 1]}, clip: [0, 1]}]}}"
    assert failure(load("gymnasium", body)).subject == "observations.policy.m.noise"


def test_the_command_prints_a_line_for_each_check_or_json(write):
    passed = cli("check", EXAMPLES / "cartpole.yaml")
    assert (passed.exit_code, passed.stdout.count("\npass  effect")) == (0, 6)
    assert "\npass  effect randomize.pole_length in long_pole: changes the rollout" in passed.stdout
    broken = write("gymnasium", env="Broken", habit="changes its action")
    assert cli("check", broken).stdout.endswith(" checks failed: action\n")
    failed = cli("check", broken, "--format", "json")
    assert failed.exit_code == 1
    assert [verdict["check"] for verdict in json.loads(failed.stdout) if verdict["status"] == "fail"] == ["action"]
    assert (
        json.loads(cli("check", write("gymnasium", "episode: 3"), "--format", "json").stdout)[0]["code"] == "wrong-type"
    )


def test_a_space_that_is_left_only_at_the_end_of_a_range_is_found(load):
    body = """
    randomize: {faces: {target: attr.faces, set: {uniform: [2, 7]}}}
    observations: {policy: {terms: [{name: roll, from: obs}]}}
    """
    with pytest.warns(UserWarning, match="roll reads all zeros"), pytest.raises(envspec.EnvspecError) as caught:
        envspec.check(load("gymnasium", body, "Die"))
    assert "spaces: Die gave obs = 6" in str(caught.value)


def test_a_game_that_refuses_a_move_is_told_of_masks(load):
    with pytest.raises(envspec.EnvspecError, match=r"(?s)illegal move.*host_envs.py.*actions.mask"):
        envspec.check(load("gymnasium", env="Game", strict=True))

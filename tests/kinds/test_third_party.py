"""Other people's envs, unmodified: `init`, `build` and `check` pass, and `nominal` steps as the bare env does."""

import json

import gymnasium
import pytest
from helpers import cli, python
from third_party import problem

import envspec

FAMILIES = tuple(f"gymnasium.envs.{name}" for name in ("classic_control", "toy_text", "mujoco"))
# Pusher-v4 needs MuJoCo 2, with or without envspec.
GYMNASIUMS = [
    name
    for name, spec in gymnasium.registry.items()
    if str(spec.entry_point).startswith(FAMILIES) and name != "Pusher-v4"
]
DM_CONTROL = [
    f"shimmy:dm_control/{task}-v0" for task in ("cartpole-swingup", "cheetah-run", "reacher-easy", "walker-walk")
]
MINIGRID = [
    f"minigrid:MiniGrid-{task}-v0" for task in ("Empty-5x5", "DoorKey-8x8", "Dynamic-Obstacles-5x5", "LavaGapS5")
]
FETCH = [f"gymnasium_robotics:Fetch{task}-v4" for task in ("Reach", "Push", "Slide", "PickAndPlace")]
QUICK = {"Acrobot-v1", "Blackjack-v1", "InvertedPendulum-v5", DM_CONTROL[0], MINIGRID[0], FETCH[0]}


def cases(names):
    return [pytest.param(name, marks=pytest.mark.slow if name in QUICK else pytest.mark.all_envs) for name in names]


def without_assertions(code, *arguments):
    """Fetch compares a NumPy integer with one of MuJoCo's enums in an `assert`, which fails on MuJoCo 3.17 and 4."""
    return python(code, *arguments, PYTHONOPTIMIZE="1").splitlines()[-1]


def test_the_list_has_all_of_gymnasiums_own_envs():
    assert {"CartPole-v1", "FrozenLake8x8-v1", "Humanoid-v5", "Ant-v4"} < set(GYMNASIUMS)


@pytest.mark.parametrize("env_id", cases([*GYMNASIUMS, *DM_CONTROL, *MINIGRID]))
def test_an_env_goes_from_its_id_to_a_checked_package(env_id, tmp_path):
    assert problem(env_id, tmp_path) is None


@pytest.mark.parametrize("env_id", cases(FETCH))
def test_fetch_goes_from_its_id_to_a_checked_package(env_id, tmp_path):
    code = "import sys, pathlib, third_party as t; print(repr(t.problem(sys.argv[1], pathlib.Path(sys.argv[2]))))"
    assert without_assertions(code, env_id, tmp_path) == "None"


@pytest.mark.slow
def test_fetchs_gripper_stays_where_it_is_under_a_draw_of_its_mass(tmp_path):
    (spec := tmp_path / "spec.yaml").write_text(
        f"version: 1\nname: f\nenv: {{kind: gymnasium, id: '{FETCH[0]}'}}\n"
        "randomize: {m: {target: body.mass, select: 'robot0:gripper_link', scale: {choice: [1, 2]}}}"
    )
    code = """
    import sys, envspec, numpy as np
    env = envspec.load(sys.argv[1]).make_train(4)
    first, info = env.reset(seed=0)
    last = [env.step(np.zeros((4, 4)))[0] for _ in range(10)][-1]
    print([np.abs(last["achieved_goal"] - first["achieved_goal"]).max().item(), len(set(info["params"]["m"].flat))])
    """
    assert json.loads(without_assertions(code, spec)) == [pytest.approx(0.0015, abs=0.001), 2]


@pytest.mark.slow
def test_dm_controls_model_is_drawn_and_a_package_from_before_it_was_found_still_opens(tmp_path):
    env = f"version: 1\nname: dm\nenv: {{kind: gymnasium, id: '{DM_CONTROL[0]}'}}\n"
    (spec := tmp_path / "spec.yaml").write_text(env + "randomize: {m: {target: body.mass, scale: 4}}")
    train = envspec.load(spec).make_train()
    train.reset(seed=0)
    assert train.get_attr("physics")[0].model.body_subtreemass[0] == pytest.approx(4 * 1.1)
    assert train.layout.actions.slots == ("action[0]",)

    spec.write_text(env)
    cli("build", spec)
    lock = json.loads((path := tmp_path / "dm_env/envspec.lock").read_text())
    path.write_text(json.dumps(lock | {"env": lock["env"] | {"names": {}}}))
    from envspec.lock import Lock

    assert Lock(tmp_path / "dm_env/__init__.py").pipeline.name == "dm"

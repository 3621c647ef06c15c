"""The example's arm can hold every cube that is drawn, its success is honest, and its graph runs in plain MuJoCo."""

import itertools

import numpy as np
import pytest
from helpers import EXAMPLES, cli, python

import envspec

LIFT = EXAMPLES / "lift.yaml"
DOWN = [0, 0, -1, 0, 1]
SHUT = [0, 0, 0, 0, -1]
UP = [0, 0, 1, 0, -1]
OPEN = [0, 0, 1, 0, 1]


def successes(moves, **draws):
    """Play fixed moves, each for some steps, on cubes that lie under the gripper."""
    changes = {
        "start.arm": None,
        "start.cube.add": {"x": 0, "y": 0, "yaw": {"uniform": [-0.5, 0.5]}},
        "episode.stagger": False,
    }
    env = envspec.load(LIFT, changes | draws).make_train(4, threads=1)
    env.reset(seed=0)
    for action, steps in moves:
        for _ in range(steps):
            *_, info = env.step(np.tile(action, (4, 1)))
    return info["metrics"]["success"]


@pytest.mark.parametrize(("size", "mass", "friction"), list(itertools.product([0.75, 1.25], [0.03, 0.3], [0.5, 1.2])))
def test_the_grasp_holds_at_the_ends_of_the_ranges(size, mass, friction):
    draws = {"randomize.size.scale": size, "randomize.mass.set": mass, "randomize.friction.set": friction}
    assert successes([(DOWN, 10), (SHUT, 10), (UP, 40)], **draws).all()


@pytest.mark.parametrize(
    "moves",
    [[(DOWN, 10), (SHUT, 50)], [(DOWN, 10), (SHUT, 10), (UP, 34), (OPEN, 6)], [(DOWN, 10), (SHUT, 38), (UP, 12)]],
    ids=["left on the table", "let go", "lifted at the last moment"],
)
def test_only_a_cube_that_is_held_up_is_a_success(moves):
    assert not successes(moves).any()


@pytest.mark.slow
def test_the_plain_mujoco_loop_feeds_the_graph(tmp_path):
    assert cli("train", LIFT, "--steps", 1, "--num-envs", 16, "--out", tmp_path / "run").exit_code == 0
    assert cli("export", LIFT, "--policy", tmp_path / "run", "--out", tmp_path / "lift.onnx").exit_code == 0
    run = "import runpy, sys; sys.argv.pop(0); runpy.run_path(sys.argv[0]); print('envspec' in sys.modules)"
    printed = python(run, EXAMPLES / "onnx_lift.py", tmp_path / "lift.onnx", "--episodes", 2)
    assert printed.endswith("has lifted 0 of 2 cubes\nFalse\n")

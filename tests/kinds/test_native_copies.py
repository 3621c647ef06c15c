"""An env on the backend `native` goes on identically in a copy, and in a child after a fork."""

import copy
import pickle

import mujoco
import numpy as np
import pytest
from bare_models import task
from helpers import Rig, python, series
from numpy.testing import assert_array_equal

import envspec

SLEEPY = """
<mujoco>
  <option timestep="0.005" sleep_tolerance="0.01"><flag sleep="enable"/></option>
  <worldbody>
    <geom type="plane" size="9 9 1"/>
    <body name="cube" pos="0.5 0 0.11"><freejoint/><geom type="box" size="0.1 0.1 0.1" mass="1"/></body>
    <body pos="0 0 0.15"><joint name="x" type="slide" axis="1 0 0"/><geom size="0.1" mass="1"/></body>
  </worldbody>
  <actuator><motor joint="x"/></actuator>
</mujoco>
"""
TASK = """
env: {factory: "test_native_copies:sleepy", kwargs: {}, substeps: 4}
episode: {length: 60, stagger: true}
randomize: {mass: {target: body.mass, select: cube, scale: {uniform: [0.5, 2]}}}
actions: {latency: {uniform: [0, 0.01]}}
"""


def sleepy():
    return mujoco.MjSpec.from_string(SLEEPY)


def pushed(rig, steps):
    return series([rig.step(np.ones((4, 1))) for _ in range(steps)], "obs")


@pytest.mark.parametrize("age", [12, 30, 75])
def test_a_copy_of_an_env_whose_bodies_sleep_goes_on_as_an_env_that_was_never_copied(age):
    rig, untouched = Rig(task(TASK), 4), Rig(task(TASK), 4)
    pushed(rig, age), pushed(untouched, age)
    twins = [copy.deepcopy(rig), pickle.loads(pickle.dumps(rig))]
    expected = pushed(untouched, 70)
    speeds = expected[..., 8:14]
    assert (speeds == 0).all(axis=2).any() and (speeds[..., 0] > 0.1).any()  # the cube sleeps, and is woken
    for each in (*twins, rig):
        assert_array_equal(pushed(each, 70), expected)


def test_a_copy_is_refused_if_an_episode_is_too_long_to_play_again(monkeypatch):
    monkeypatch.setattr("envspec.kinds.mujoco.journal._MOST_CALLS", 10)
    rig = Rig(task(TASK), 4)
    pushed(rig, 20)
    with pytest.raises(envspec.EnvspecError, match="reset the env first"):
        copy.deepcopy(rig)
    rig.reset(0)
    assert_array_equal(pushed(copy.deepcopy(rig), 5), pushed(rig, 5))


def test_a_child_steps_as_its_parent_does_after_a_fork_and_can_exit():
    code = """
    import os, signal, sys
    import numpy as np
    from bare_models import task

    pipeline = task("randomize: {mass: {target: body.mass, scale: {uniform: [0.5, 2]}}}", "TUMBLER")
    env, unused = pipeline.make_train(8, threads=2), pipeline.make_train(8, threads=2)
    env.reset(seed=0), env.step(np.ones((8, 2)))
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
    else:
        signal.alarm(120)
    print(env.step(np.ones((8, 2)))[0].tolist())
    del unused
    """
    in_child, in_parent = python(code).splitlines()
    assert in_child == in_parent

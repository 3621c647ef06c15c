"""Tracing, and the shortcuts of a bare model, change no bit of an episode."""

import copy
import pickle

import gymnasium.envs.mujoco
import mujoco
import numpy as np
import pytest
from helpers import TESTS
from mujoco.batch import Batch
from numpy.testing import assert_array_equal

import envspec
from envspec.arrays import leaves
from envspec.expressions.operators import OPERATORS
from envspec.kinds.mujoco.lean import lean_model, refresh_frames
from envspec.sources.data_arrays import KINEMATIC
from envspec.tracing import traces
from envspec.tracing.tracer import Trace

EXAMPLES = TESTS.parent / "examples"
QUADRUPED = EXAMPLES / "quadruped.yaml"


def played(env, steps, nan_at=None):
    """Everything that the env returns, kept until the end, so that a later step could be seen to change it."""
    env.action_space.seed(0)
    results = [env.reset(seed=0)]
    for step in range(steps):
        action = env.action_space.sample()
        if step == nan_at and action.dtype.kind == "f":
            action[0] = np.nan
        results.append(env.step(action))
    return [pickle.dumps(np.ascontiguousarray(leaf)) for leaf in leaves(tuple(results))]


@pytest.mark.parametrize("lanes", [1, 3])
@pytest.mark.parametrize(
    "spec", [QUADRUPED, EXAMPLES / "hopper_task.yaml", EXAMPLES / "cartpole.yaml", TESTS / "samples/every_key.yaml"]
)
def test_every_stage_is_traced_and_gives_the_same_bits(spec, lanes, monkeypatch):
    pipeline = envspec.load(spec, {"episode.length": 9, "episode.on_nan": "terminate"})
    monkeypatch.setattr(traces, "PATIENCE", np.inf)
    expected = played(pipeline.make_train(lanes), 40, nan_at=23)

    begun = []
    finished = []
    of = Trace.of

    def counted(*arguments):
        begun.append(True)
        finished.append(of(*arguments))
        return finished[-1]

    monkeypatch.setattr(Trace, "of", counted)
    monkeypatch.setattr(traces, "PATIENCE", 1)
    pipeline = envspec.load(spec, {"episode.length": 9, "episode.on_nan": "terminate"})
    assert played(pipeline.make_train(lanes), 40, nan_at=23) == expected
    assert 2 <= len(finished) == len(begun) < 30


def test_a_lane_gets_the_same_bits_alone_and_among_others():
    """Alone, its latency takes other calls of MuJoCo, and NumPy sees its sums as rows."""
    pipeline = envspec.load(QUADRUPED, {"observations.policy.normalize": False})
    alone = pipeline.make_train(1)
    among = pipeline.make_train(6)
    alone.reset(seed=3)
    among.reset(seed=3)
    for action in np.random.default_rng(0).normal(0, 0.5, (40, 6, 12)).astype(np.float32):
        obs, reward, *_ = alone.step(action[:1])
        all_obs, all_rewards, *_ = among.step(action)
        assert_array_equal(obs["policy"][0], all_obs["policy"][0])
        assert reward[0] == all_rewards[0]


@pytest.mark.parametrize("name", ["sum", "mean", "norm"])
def test_a_sum_has_the_same_bits_whatever_the_lanes_and_their_layout(name):
    for width in range(1, 20):
        values = np.random.default_rng(width).normal(size=(30, width))
        alone = [OPERATORS[name].apply(np, row[None]).item() for row in values]
        for laid_out in (values, np.asfortranarray(values)):
            assert OPERATORS[name].apply(np, laid_out)[:, 0].tolist() == alone


@pytest.mark.parametrize("name", ["quadruped.xml", "hopper.xml", "humanoid.xml", "pusher.xml"])
def test_a_lean_model_and_its_refresh_give_what_plain_mujoco_does(name):
    folder = EXAMPLES if name == "quadruped.xml" else gymnasium.envs.mujoco.__path__[0] + "/assets"
    model = mujoco.MjModel.from_xml_path(f"{folder}/{name}")
    data = mujoco.MjData(model)
    batch = Batch(lean_model(model, reads_sensors=False), 2, 1)
    live = {array: batch.bind(array) for array in (*KINEMATIC, "qfrc_actuator")}
    for controls in np.random.default_rng(0).uniform(-1, 1, (60, 2, model.nu)):
        batch.ctrl = controls
        batch.step(nstep=4)
        refresh_frames(batch, None, ["qfrc_actuator"])

        data.ctrl = controls[0]
        mujoco.mj_step(model, data, 4)
        assert_array_equal(batch.qpos[0], data.qpos)
        assert_array_equal(live["qfrc_actuator"][0], data.qfrc_actuator)
        present = copy.copy(data)
        mujoco.mj_forward(model, present)
        for array in KINEMATIC:
            assert_array_equal(live[array][0], getattr(present, array), array)

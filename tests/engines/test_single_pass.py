"""The host's shortcut for next-step resets gives what the ordinary start of an episode gives."""

import numpy as np
import pytest
from helpers import END, NAN_REWARD, NAN_STATE
from numpy.testing import assert_equal

from envspec.engines.host import single_pass
from envspec.engines.host.vector import batch_of

SPEC = """
episode: {length: 6}
randomize: {m: {target: body.mass, scale: {uniform: [1, 2]}}, shift: {target: attr.shift, set: {choice: [0, 0, 0, 1e30]}}}
rewards: {normalize: true, clip: [2, 3]}
observations:
  policy:
    history: 3
    normalize: true
    terms:
      - {name: o, from: obs, noise: {normal: {std: 0.1}}, bias: {uniform: [0, 1]}, dropout: 0.1}
      - {name: t, from: time}
      - {name: r, from: reward}
      - {name: d, from: done}
      - {name: m, from: param.m}
  critic:
    history: 2
    terms: [{name: again, from: "group.policy[0:2]"}, {name: huge, from: "test_single_pass:squared"}]
"""


def squared(env):
    """Too large for float32 in the episodes with a large shift, so that their start is invalid."""
    return env.unwrapped.shift**2


def trace(pipeline, lanes):
    env, rng = pipeline.make_train(lanes), np.random.default_rng(0)
    steps = [env.reset(seed=1)[0]]
    for _ in range(150):
        orders = rng.choice([0, END, NAN_STATE, NAN_REWARD], lanes, p=[0.8, 0.16, 0.02, 0.02])
        *outputs, info = env.step(np.column_stack([rng.normal(size=lanes), orders]))
        done = outputs[2] | outputs[3]
        steps.append((outputs, info["params"], info["episode_return"][done] if done.any() else None))
    return env, (steps, env.errors, env.stats.observations["policy"].mean, env.stats.returns.variance)


@pytest.mark.parametrize("lanes", [1, 5])
def test_it_changes_no_number(load, monkeypatch, lanes):
    pipeline = load("gymnasium", SPEC.replace("test_single_pass", __name__))
    env, shortcut = trace(pipeline, lanes)
    assert batch_of(env)._starts_in_single_pass
    assert env.errors["nan"].sum() > 5
    monkeypatch.setattr(single_pass, "is_possible", lambda plan, episode: False)
    assert_equal(shortcut, trace(pipeline, lanes)[1])


@pytest.mark.parametrize(
    "body",
    [
        "actions: {delay: 1}",
        "metrics: {x: {from: reward}}",
        "observations: {policy: {terms: [{name: o, from: obs, delay: 1}]}}",
        "observations: {policy: {terms: [{name: a, from: action}]}}",
    ],
)
def test_an_episode_that_remembers_more_than_its_frames_starts_in_the_ordinary_way(load, body):
    env = load("gymnasium", body).make_train(2)
    env.reset(seed=0)
    assert not batch_of(env)._starts_in_single_pass

"""What users see of envspec's objects at a prompt."""

import pytest
from bare_models import task
from helpers import EXAMPLES

import envspec
from envspec.adapters.gymnasium import make_env

BODY = "observations: {policy: {normalize: true, terms: [{name: q, from: joint.position}]}}\neval: {other: {}}"
SHAPES = "policy (2,) -> box action (2,)"


def test_each_object_says_what_it_is(backend):
    pipeline = task(BODY, backend=backend)
    fingerprint, name = pipeline.layout.fingerprint, {"native": "HostEnv", "mjx": "JaxEnv"}[backend]
    train, evaluation = pipeline.make_pair(3, 1, "other")
    assert repr(pipeline) == f"<Pipeline task on mujoco: {SHAPES}; variants default, nominal, other>"
    assert repr(pipeline.layout) == f"<Layout {fingerprint}: {SHAPES}, every 10 ms>"
    assert repr(train) == f"<{name} for training, 3 lanes: {SHAPES}>"
    assert repr(evaluation) == f"<{name} for the variant other, 1 lane: {SHAPES}>"
    assert repr(make_env(pipeline)) == f"<Gymnasium env for training, 1 lane: {SHAPES}>"
    assert "masked discrete action of 6" in repr(envspec.load(EXAMPLES / "taxi.yaml").layout)


def test_statistics_a_runtime_and_a_report_say_what_they_hold():
    pipeline = task(BODY + "\nepisode: {length: 2}")
    train, fingerprint = pipeline.make_train(3), pipeline.layout.fingerprint
    train.reset(seed=0)
    train.step(train.action_space.sample())
    assert repr(train.stats) == f"<Stats of {fingerprint}: normalizes policy, after 3 steps>"
    assert repr(pipeline.make_runtime(train.stats)) == f"<Runtime of {fingerprint}: makes policy from q>"
    assert repr(envspec.evaluate(pipeline, "random", 1)) == "<Report on task: policy on default, nominal, other>"


@pytest.mark.slow
def test_statistics_can_be_printed_under_jit(load):
    import jax

    stats, seen = load("brax").make_train(2).reset(jax.random.key(0)).stats, []
    jax.jit(lambda stats: seen.append(repr(stats)))(stats)
    assert seen == [f"<Stats of {stats.fingerprint}: normalizes nothing>"]

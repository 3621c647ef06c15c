"""The JAX state in checkpoints, and in the wrong env."""

import pickle

import jax
import numpy as np
import pytest
from flax import serialization
from helpers import spec_text
from numpy.testing import assert_array_equal

import envspec

pytestmark = pytest.mark.slow

BODY = """
episode: {length: 2}
rewards: {normalize: true}
observations: {policy: {normalize: true, history: 2, terms: [{name: x, from: obs, delay: 1}]}}
eval: {long: {episode: {length: 5}}}
"""
ACTION = np.array([[1, 2], [3, 4]], np.float32)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A pipeline, its env, the env's first state and a later one."""
    (path := tmp_path_factory.mktemp("spec") / "echo.yaml").write_text(spec_text("brax", BODY, "engine_envs:JaxEcho"))
    env = (pipeline := envspec.load(path)).make_train(2)
    return pipeline, env, env.reset(jax.random.key(0)), env.step(env.reset(jax.random.key(1)), ACTION)


def assert_goes_on_alike(env, restored, state):
    for _ in range(3):
        restored, state = env.step(restored, ACTION), env.step(state, ACTION)
        assert_array_equal(restored.obs, state.obs)
        assert_array_equal(restored.reward, state.reward)


def test_orbax_saves_and_restores_a_state(trained, tmp_path):
    import orbax.checkpoint as ocp

    _, env, first, state = trained
    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(tmp_path / "standard", state)
        checkpointer.wait_until_finished()
        assert_goes_on_alike(env, checkpointer.restore(tmp_path / "standard", first), state)
    ocp.PyTreeCheckpointer().save(tmp_path / "tree", state)
    assert_goes_on_alike(env, ocp.PyTreeCheckpointer().restore(tmp_path / "tree", item=first), state)


def test_flax_writes_and_reads_a_state_and_its_statistics(trained):
    _, env, first, state = trained
    assert_goes_on_alike(env, serialization.from_bytes(first, serialization.to_bytes(state)), state)
    stats = serialization.from_bytes({"in": first.stats}, serialization.to_bytes({"in": state.stats}))["in"]
    assert (stats.returns.mean, stats.observations["policy"].count) == (3, 4)


def test_a_pickled_env_goes_on_from_a_pickled_state(trained):
    _, env, _, state = trained
    copy, copied_state = pickle.loads(pickle.dumps((env, state)))
    assert_array_equal(copy.step(copied_state, ACTION).obs, env.step(state, ACTION).obs)


def test_a_state_of_another_spec_variant_or_size_is_refused(trained, load):
    pipeline, _, _, state = trained
    scaled = load("brax", BODY.replace("delay: 1", "delay: 1, scale: 100"), "engine_envs:JaxEcho").make_train(2)
    for env, words in [
        (scaled, "has the fingerprint"),
        (load("brax", BODY, "engine_envs:JaxEcho", base=1.0).make_train(2), "another env or other settings"),
        (pipeline.make_eval("long", 2, stats=state.stats), "and this env to long"),
        (pipeline.make_train(3), "this env steps 3 lanes"),
    ]:
        with pytest.raises(envspec.EnvspecError, match=words):
            jax.jit(env.step)(state, ACTION)
    jax.eval_shape(load("brax", BODY, "engine_envs:JaxEcho").make_train(2).step, state, ACTION)
    other = jax.eval_shape(scaled.reset, jax.random.key(0))
    for target, stored in ((other, state), (other.stats, state.stats)):
        with pytest.raises(envspec.EnvspecError, match="fingerprint"):
            serialization.from_bytes(target, serialization.to_bytes(stored))

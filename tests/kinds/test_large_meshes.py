"""A model's meshes are not copied for each lane, variant or step."""

import copy
import gc
import pickle
import weakref

import mujoco
import numpy as np
import pytest
from large_meshes import humanoid_spec, write_humanoid

import envspec
from envspec.kinds.mujoco import views


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    return humanoid_spec(write_humanoid(tmp_path_factory.mktemp("meshes"), 5_000)) | {"episode": {"length": 4}}


@pytest.fixture
def copies(monkeypatch):
    """Weak references to the copies that are made of any model."""
    made = []
    duplicate = mujoco.MjModel.__copy__

    def noting(model):
        new = duplicate(model)
        made.append(weakref.ref(new))
        return new

    monkeypatch.setattr(mujoco.MjModel, "__copy__", noting)
    return made


def test_check_copies_the_model_no_more_often_for_more_steps_and_variants_and_keeps_no_copy(spec, copies):
    envspec.check(envspec.load(spec))
    few = len(copies)
    bent = {f"bent{size}": {"start": {"limbs": {"add": size / 1000}}} for size in range(1, 4)}
    pipeline = envspec.load(spec | {"episode": {"length": 8}, "eval": spec["eval"] | bent})
    envspec.check(pipeline)
    assert len(copies) == 2 * few
    gc.collect()
    assert not any(made() for made in copies)


def test_the_data_of_all_lanes_takes_one_copy_of_the_model_which_is_not_pickled(spec, copies):
    env = envspec.load(spec).make_train(6)
    env.reset(seed=0)
    size = len(pickle.dumps(env))
    copies.clear()
    env.get_attr("data")
    lanes = env.get_attr("data")
    assert len(copies) == 1
    assert len(pickle.dumps(env)) < 1.1 * size

    for model, data in zip(env.get_attr("model"), lanes, strict=True):
        again = copy.copy(data)
        mujoco.mj_forward(model, again)
        assert np.array_equal(again.qfrc_bias, data.qfrc_bias)


def test_too_many_models_are_made_one_by_one_as_they_were_when_asked_for(spec, copies, monkeypatch):
    env = envspec.load(spec).make_train(6)
    env.reset(seed=0)
    whole = [pickle.dumps(model) for model in env.get_attr("model")]
    assert len(set(whole)) == 6

    monkeypatch.setattr(views, "_MOST_BYTES_OF_MODELS", 0)
    copies.clear()
    models = env.get_attr("model")
    assert len(copies) == 1
    env.reset(seed=1)
    assert [pickle.dumps(model) for model in models] == whole
    assert [pickle.dumps(model) for model in models[-2:]] == whole[-2:]


def test_only_a_model_that_is_compiled_again_fills_mujocos_cache(spec, tmp_path):
    file = write_humanoid(tmp_path, 5_000)
    file.write_text(file.read_text().replace('model="humanoid"', f'model="{tmp_path.name}"'))
    cache = mujoco.mj_getCache()
    capacity = mujoco.mj_getCacheCapacity(cache)
    first = envspec.load(humanoid_spec(file)).make_train()
    assert (mujoco.mj_getCacheSize(cache), mujoco.mj_getCacheCapacity(cache)) == (0, capacity)
    second = envspec.load(humanoid_spec(file)).make_train()
    assert mujoco.mj_getCacheSize(cache) > 0
    assert np.array_equal(first.get_attr("model")[0].mesh_vert, second.get_attr("model")[0].mesh_vert)

"""What a generated package or an adapter hands out can be copied and pickled, and never hangs after a fork."""

import copy
import importlib
import json
import multiprocessing
import pickle
import shutil
import sys
import threading

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.mujoco.reacher_v5 import ReacherEnv
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import data_equivalence
from helpers import EXAMPLES, TESTS, cli, python

import envspec
from envspec.adapters.gymnasium import make_env

ARM = TESTS / "samples" / "v0.2"
DUPLICATES = pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))], ids=["copy", "pickle"]
)
pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    assert cli("build", shutil.copy(EXAMPLES / "cartpole.yaml", folder), "--set", "name=copied").exit_code == 0
    sys.path.insert(0, str(folder))
    yield importlib.import_module("copied_env")
    sys.path.remove(str(folder))


MAKERS = {
    "make": lambda package: gymnasium.make(package.ENV_ID),
    "make_vec": lambda package: gymnasium.make_vec(package.ENV_ID, 2),
    "make_train": lambda package: package.make_train(2),
}


@DUPLICATES
@pytest.mark.parametrize("maker", MAKERS)
def test_a_copy_of_a_packages_env_goes_on_identically(package, maker, duplicate):
    env = MAKERS[maker](package)
    env.reset(seed=0)
    env.action_space.seed(0)
    env.step(env.action_space.sample())
    twin = duplicate(env)
    for _ in range(3):
        action = env.action_space.sample()
        assert data_equivalence(env.step(action)[:4], twin.step(action)[:4], exact=True)
    assert data_equivalence(env.reset()[0], twin.reset()[0], exact=True)


@DUPLICATES
def test_a_copied_pair_still_shares_its_statistics(package, duplicate):
    train, evaluation = duplicate(package.make_pair(2))
    train.reset(seed=0)
    assert data_equivalence(evaluation.stats.observations, train.stats.observations)


def test_an_envs_entry_in_the_registry_makes_it_again_where_the_package_is_not_imported(package):
    env = gymnasium.make(package.ENV_ID)
    assert EnvSpec.from_json(env.spec.to_json()) == env.spec
    code = "import sys, gymnasium as g; print(g.envs.registration.EnvSpec.from_json(sys.argv[1]).make().reset(seed=0)[0].tolist())"
    assert json.loads(python(code, env.spec.to_json())) == env.reset(seed=0)[0].tolist()


def in_a_fork(function):
    """Call a function in a forked child, and return its result or the text of its error."""
    near, far = multiprocessing.Pipe()

    def call():
        try:
            far.send(function())
        except envspec.EnvspecError as error:
            far.send(str(error))

    child = multiprocessing.get_context("fork").Process(target=call)
    child.start()
    try:
        assert near.poll(60), "the child hangs"
        return near.recv()
    finally:
        child.kill()
        child.join()


def test_a_forked_child_leaves_its_parents_workers_alone():
    pipeline = envspec.load(EXAMPLES / "cartpole.yaml")
    env, reference = pipeline.make_train(2, workers=1), pipeline.make_train(2)
    env.reset(seed=0)
    reference.reset(seed=0)
    assert "was forked from the one that the env's workers belong to" in in_a_fork(lambda: env.step([0, 1]))
    in_a_fork(env.close)
    assert env.step([1, 1])[0].tolist() == reference.step([1, 1])[0].tolist()
    env.close()


@pytest.mark.slow
def test_a_jax_kind_is_refused_in_a_child_that_has_lost_jaxs_threads():
    pipeline = envspec.load(EXAMPLES / "point.yaml")
    env = make_env(pipeline)
    env.reset(seed=0)
    uses = [
        lambda: envspec.load(EXAMPLES / "point.yaml").name,
        lambda: make_env(pipeline).reset(),
        lambda: env.step(env.action_space.sample()),
    ]
    for use in uses:
        assert 'context="spawn"' in in_a_fork(use)


class Filter:
    """A helper with a state of its own, which shares the env's data and generator."""

    def __init__(self, env):
        self.data, self.env, self.smoothed = env.data, env, np.zeros(2)

    def __call__(self, action):
        self.smoothed = 0.9 * self.smoothed + 0.1 * (action + self.env.np_random.normal()) - 0.01 * self.data.qvel[:2]
        return self.smoothed


class Filtered(ReacherEnv):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.filter = Filter(self)

    def step(self, action):
        return super().step(self.filter(action))


class WithNativeWorld(ReacherEnv):
    def reset_model(self):
        self.world = threading.Lock()  # which cannot be pickled, as Box2D's worlds cannot
        return super().reset_model()


@DUPLICATES
def test_a_copy_has_the_state_of_the_envs_helpers(load, duplicate):
    env = make_env(load("gymnasium", "episode: {length: 50}", f"{__name__}:Filtered"))
    env.reset(seed=0)
    env.step(np.ones(2))
    twin = duplicate(env)
    for _ in range(3):
        assert twin.step(np.ones(2))[0].tolist() == env.step(np.ones(2))[0].tolist()


@DUPLICATES
def test_a_copy_that_lacks_some_state_steps_only_after_a_reset(load, duplicate):
    env = make_env(load("gymnasium", "episode: {length: 50}", f"{__name__}:WithNativeWorld"))
    env.reset(seed=0)
    twin = duplicate(duplicate(env))
    with pytest.raises(envspec.EnvspecError, match=r"world cannot be pickled.*reset it first"):
        twin.step(np.ones(2))
    twin.reset(seed=1)
    env.reset(seed=1)
    assert twin.step(np.ones(2))[0].tolist() == env.step(np.ones(2))[0].tolist()


@pytest.mark.slow
@DUPLICATES
@pytest.mark.parametrize("spec", [ARM / "arm.yaml", EXAMPLES / "point.yaml"], ids=["host", "jax"])
def test_a_copy_of_rsl_rls_env_goes_on_identically(spec, duplicate):
    import torch

    from envspec.adapters import rsl_rl

    env = rsl_rl.make_env(envspec.load(spec), 2)
    twin, action = duplicate(env), torch.ones(2, env.num_actions)
    assert (twin.step(action)[0] == env.step(action)[0]).all()


@pytest.mark.slow
@DUPLICATES
def test_a_copy_of_sb3s_env_and_of_its_policy_go_on_identically_after_training(duplicate):
    from stable_baselines3 import PPO

    from envspec.adapters import sb3

    env = sb3.make_pair(envspec.load(EXAMPLES / "cartpole_wide.yaml"), 2)[0]
    model = PPO("MlpPolicy", env, n_steps=4, batch_size=8, n_epochs=1).learn(8)
    policy = sb3.to_policy(model)[0]
    obs = duplicate(env).step(np.array([0, 1]))[0]
    assert obs.tolist() == env.step(np.array([0, 1]))[0].tolist()
    assert duplicate(policy)(obs).tolist() == policy(obs).tolist()

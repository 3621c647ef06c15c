"""Each host adapter's step, against what its trainer would use on the plain env. Arguments: any of the cases' names.

Both sides do the same work: nothing is drawn, and only the screens are stacked.
"""

import os
import sys
from functools import partial
from typing import NamedTuple

# The env runners need no Ray, and must never start it.
os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_AUTO_CONNECT="0")

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from stable_baselines3.common import vec_env
from stable_baselines3.common.monitor import Monitor
from timing import load, ratio, take_turns

from envspec.adapters import rllib, sb3
from envspec.adapters.gymnasium import make_env

FRAMES = 4
STACKED = {"flatten": False, "history": {"length": FRAMES, "axis": 2}, "terms": [{"name": "screen", "from": "obs"}]}


class Screen(gymnasium.Env):
    """Shows an image that costs nothing to make, so that only its way to the trainer counts."""

    observation_space = spaces.Box(0, 255, (84, 84, 1), np.uint8)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros((84, 84, 1), np.uint8), {}

    def step(self, action):
        return np.full((84, 84, 1), action, np.uint8), 1.0, self.np_random.random() < 0.01, False, {}


gymnasium.register("Screen-v0", Screen)


class Case(NamedTuple):
    env_id: str
    lanes: int
    steps: int  # in one slice of a turn

    def pipeline(self):
        spec = {"env": {"kind": "gymnasium", "id": self.env_id}}
        if self.env_id == "Screen-v0":
            spec["observations"] = {"policy": STACKED}
        return load(spec)

    def plain_env(self, *_):
        env = gymnasium.make(self.env_id)
        if self.env_id != "Screen-v0":
            return env
        shape = (84, 84, FRAMES)
        frames = wrappers.FrameStackObservation(env, FRAMES)
        return wrappers.TransformObservation(frames, np.dstack, spaces.Box(0, 255, shape, np.uint8))


CASES = {
    "small": Case("CartPole-v1", 64, 10),
    "small, ten times": Case("CartPole-v1", 640, 2),
    "large": Case("Humanoid-v5", 16, 2),
    "images": Case("Screen-v0", 16, 10),
    "images, ten times": Case("Screen-v0", 160, 2),
}


def stepping(env, case):
    env.reset()
    space = getattr(env, "single_action_space", env.action_space)
    space.seed(0)
    actions = np.array([space.sample() for _ in range(2 * case.lanes)])
    rng = np.random.default_rng(0)

    def work():
        for rows in rng.integers(len(actions), size=(case.steps, case.lanes)):
            env.step(actions[rows])
        return case.steps * case.lanes

    return work


def stepping_alone(env, case):
    env.reset()
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(case.steps * 16)]

    def work():
        for action in actions:
            if any(env.step(action)[2:4]):
                env.reset()
        return len(actions)

    return work


def single(case):
    plain = wrappers.RecordEpisodeStatistics(case.plain_env())
    return stepping_alone(make_env(case.pipeline()), case), stepping_alone(plain, case)


def vector(case):
    plain = wrappers.vector.RecordEpisodeStatistics(gymnasium.vector.SyncVectorEnv([case.plain_env] * case.lanes))
    return stepping(case.pipeline().make_train(case.lanes), case), stepping(plain, case)


def for_sb3(case):
    plain = vec_env.DummyVecEnv([lambda: Monitor(gymnasium.make(case.env_id))] * case.lanes)
    if case.env_id == "Screen-v0":
        plain = vec_env.VecFrameStack(plain, FRAMES)
    return stepping(sb3.make_pair(case.pipeline(), case.lanes)[0], case), stepping(plain, case)


def for_rllib(case):
    """The env runners sample random actions, and start no Ray."""

    def config():
        return PPOConfig().env_runners(num_env_runners=0, num_envs_per_env_runner=case.lanes)

    def sample(runner):
        runner.sample(num_timesteps=case.steps * case.lanes, random_actions=True)
        return case.steps * case.lanes

    name = f"Plain{case.env_id}"
    if name not in gymnasium.registry:
        gymnasium.register(name, lambda **_: case.plain_env(), disable_env_checker=True, order_enforce=False)
    own = rllib.configure(config(), case.pipeline())
    runners = own.env_runner_cls(config=own, worker_index=0), SingleAgentEnvRunner(config=config().environment(name))
    return [partial(sample, runner) for runner in runners]


ADAPTERS = {"Gymnasium, single": single, "Gymnasium, vector": vector, "SB3": for_sb3, "RLlib": for_rllib}


def main(names):
    for name in names:
        case = CASES[name]
        print(f"\n{name}: {case.env_id}, {case.lanes} lanes")
        for adapter, make in ADAPTERS.items():
            if make is single and "ten times" in name:
                continue
            contenders = dict(zip(("envspec", "plain"), make(case), strict=True))
            take_turns(contenders, turns=10)  # until episodes end at their usual rate
            rates = take_turns(contenders, turns=9, slices=2)
            speed = np.median(rates["envspec"])
            print(f"  {adapter:20}{speed:12,.0f} steps/s   {ratio(rates, 'envspec', 'plain')} of plain", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or CASES)

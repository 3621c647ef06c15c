"""The host engine against the same stages as SB3's and Gymnasium's wrappers, and against a bare loop."""

import gymnasium
import numpy as np
from gymnasium import wrappers
from stable_baselines3.common import vec_env
from stable_baselines3.common.monitor import Monitor
from timing import ROOT, load, print_rates, ratio, take_turns

import envspec
from envspec.adapters import sb3


class Randomized(gymnasium.Wrapper):
    """What cartpole.yaml draws, by hand."""

    def reset(self, **arguments):
        cart = self.unwrapped
        cart.length, cart.masscart = 0.5 * self.np_random.uniform(0.5, 1.5), 2 ** self.np_random.uniform(-1, 1)
        cart.total_mass, cart.polemass_length = cart.masspole + cart.masscart, cart.masspole * cart.length
        return self.env.reset(**arguments)


def noisy_cartpole():
    env = Randomized(gymnasium.make("CartPole-v1"))
    return wrappers.TransformObservation(
        env, lambda obs: obs + env.np_random.normal(0, 0.01, 4).astype(np.float32), None
    )


def wrapped_cartpole():
    return wrappers.NormalizeObservation(
        wrappers.FlattenObservation(wrappers.FrameStackObservation(noisy_cartpole(), 4))
    )


def stepping(env, actions):
    env.reset()

    def work():
        for action in actions:
            env.step(action)
        return actions.shape[0] * actions.shape[1]

    return work


def bare_loop(env_id, actions):
    envs = [gymnasium.make(env_id) for _ in actions[0]]
    for env in envs:
        env.reset()

    def work():
        for batch in actions:
            for env, action in zip(envs, batch, strict=True):
                if any(env.step(action)[2:4]):
                    env.reset()
        return actions.shape[0] * actions.shape[1]

    return work


def main():
    rng, cartpole = np.random.default_rng(0), envspec.load(ROOT / "examples/cartpole.yaml")
    for lanes, steps in ((64, 50), (1, 600)):
        actions = rng.integers(2, size=(steps, lanes))
        stack = vec_env.VecFrameStack(vec_env.DummyVecEnv([lambda: Monitor(noisy_cartpole())] * lanes), 4)
        contenders = {
            "bare loop": bare_loop("CartPole-v1", actions),
            "SB3's stack": stepping(vec_env.VecNormalize(stack, norm_reward=False), actions),
            "per-env wrappers": stepping(gymnasium.vector.SyncVectorEnv([wrapped_cartpole] * lanes), actions),
            "envspec": stepping(cartpole.make_train(lanes), actions),
            "envspec for SB3": stepping(sb3.make_pair(cartpole, lanes)[0], actions),
        }
        rates = take_turns(contenders, 31)
        print_rates(f"cartpole.yaml: {lanes} lanes", rates, "SB3's stack")
        print(f"  envspec is {ratio(rates, 'envspec', 'per-env wrappers')} of the per-env wrappers")

    actions = rng.uniform(-1, 1, (20, 64, 3)).astype(np.float32)
    plain, full = (
        load({"env": {"kind": "gymnasium", "id": "Hopper-v5"}}),
        envspec.load(ROOT / "examples/hopper_mujoco.yaml"),
    )
    contenders = {"bare loop": bare_loop("Hopper-v5", actions)}
    for name, pipeline in {"a three-line spec": plain, "hopper_mujoco.yaml": full}.items():
        contenders[name] = stepping(pipeline.make_train(64, autoreset_mode="same_step"), actions)
    print_rates("Hopper-v5: 64 lanes", take_turns(contenders, 31), "bare loop")


if __name__ == "__main__":
    main()

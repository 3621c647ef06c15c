"""The host engine against the same stages as SB3's and Gymnasium's wrappers, and against a bare loop."""

import itertools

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


def stepping(step, actions, steps):
    """Each call takes the next `steps` batches of actions."""
    batches = itertools.cycle(actions)

    def work():
        for batch in itertools.islice(batches, steps):
            step(batch)
        return steps * actions.shape[1]

    return work


def started(env):
    env.reset()
    return env.step


def bare_loop(env_id, lanes):
    envs = [gymnasium.make(env_id) for _ in range(lanes)]
    for env in envs:
        env.reset()

    def step(batch):
        for env, action in zip(envs, batch, strict=True):
            if any(env.step(action)[2:4]):
                env.reset()

    return step


def compare(title, steppers, actions, steps, reference):
    contenders = {name: stepping(step, actions, steps) for name, step in steppers.items()}
    take_turns(contenders, turns=15)  # until episodes end at their usual rate, and the statistics have settled
    rates = take_turns(contenders, turns=9, slices=10)
    print_rates(title, rates, reference)
    return rates


def main():
    rng, cartpole = np.random.default_rng(0), envspec.load(ROOT / "examples/cartpole.yaml")
    for lanes, steps in ((64, 20), (1, 200)):
        stack = vec_env.VecFrameStack(vec_env.DummyVecEnv([lambda: Monitor(noisy_cartpole())] * lanes), 4)
        steppers = {
            "bare loop": bare_loop("CartPole-v1", lanes),
            "SB3's stack": started(vec_env.VecNormalize(stack, norm_reward=False)),
            "per-env wrappers": started(gymnasium.vector.SyncVectorEnv([wrapped_cartpole] * lanes)),
            "envspec": started(cartpole.make_train(lanes)),
            "envspec for SB3": started(sb3.make_pair(cartpole, lanes)[0]),
        }
        actions = rng.integers(2, size=(5000, lanes))
        rates = compare(f"cartpole.yaml: {lanes} lanes", steppers, actions, steps, "SB3's stack")
        print(f"  envspec is {ratio(rates, 'envspec', 'per-env wrappers')} of the per-env wrappers")

    pipelines = {
        "a three-line spec": load({"env": {"kind": "gymnasium", "id": "Hopper-v5"}}),
        "hopper_mujoco.yaml": envspec.load(ROOT / "examples/hopper_mujoco.yaml"),
    }
    steppers = {"bare loop": bare_loop("Hopper-v5", 64)}
    steppers |= {name: started(each.make_train(64, autoreset_mode="same_step")) for name, each in pipelines.items()}
    compare("Hopper-v5: 64 lanes", steppers, rng.uniform(-1, 1, (500, 64, 3)).astype(np.float32), 5, "bare loop")


if __name__ == "__main__":
    main()

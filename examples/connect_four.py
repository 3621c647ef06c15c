"""MaskablePPO learns Connect Four against random moves, and then meets an opponent that it has never played."""

from pathlib import Path

import jax
import jax.numpy as jnp


def stacker(state, key):
    """Put a piece where most of one's own are, which wins in four moves unless it is blocked."""
    own_pieces = state.observation[:, :, 0].sum(axis=0)
    return jnp.argmax(jnp.where(state.legal_action_mask, own_pieces + jax.random.uniform(key, (7,)), -1))


def main():
    import torch
    from sb3_contrib import MaskablePPO

    import envspec
    from envspec.adapters import sb3

    torch.set_num_threads(1)  # the network is small, and the games need the other core
    pipeline = envspec.load(Path(__file__).with_name("connect_four.yaml"))
    train, _ = sb3.make_pair(pipeline, num_envs=256)
    model = MaskablePPO("MlpPolicy", train, n_steps=16, batch_size=1024, n_epochs=4, learning_rate=2e-3, seed=0)

    for steps in (0, 100_000, 200_000):
        policy, stats = sb3.to_policy(model.learn(steps, reset_num_timesteps=False))
        report = envspec.evaluate(pipeline, policy, episodes=512, stats=stats, variants=["default", "stacker"])
        print(f"\nAfter {model.num_timesteps:,} moves. A win counts 1, and a loss -1.\n{report}", flush=True)
    report.save("out/connect_four")


if __name__ == "__main__":
    main()

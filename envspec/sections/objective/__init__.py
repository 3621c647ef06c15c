"""The objective of a `kind: mujoco` env: the reward terms, terminations and truncations under `env`."""

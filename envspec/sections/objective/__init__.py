"""The objective of a `kind: mujoco` env: the reward terms and the terminations that the spec gives under `env`."""

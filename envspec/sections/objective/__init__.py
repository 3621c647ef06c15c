"""The keys of `env` that define a task for `kind: mujoco`: its reward terms and its terminations."""

"""The parts of a plan that compute: the interface `Stage`, what passes through it, and the steps that every spec has.

All are pure functions on a batch of lanes. They are written once against `xp`, which is NumPy or `jax.numpy`.
"""

"""Pure functions on batches, written once. Each takes `xp`: NumPy on the host, `jax.numpy` under jit."""

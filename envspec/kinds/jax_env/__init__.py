"""What the kinds with a pure JAX `reset` and `step` share. Their envs are batched with `jax.vmap`."""

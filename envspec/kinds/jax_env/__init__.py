"""What the kinds with a pure JAX `reset` and `step` share. Their envs are batched with `jax.vmap`.

`states.py` has the form that such an env must have. `lane.py` runs one lane of it, `simulation.py` a batch, and
`opened.py` describes it to the compiler.
"""

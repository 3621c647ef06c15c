"""The engines, which run a plan on a batch of simulations: `host` from Python with NumPy, and `jax` as pure functions.

Both run the code in `episodes`, and keep their books through `bookkeeping.py`. The rest of envspec sees them through
`base.Engine`, which `compiled.CompiledSpec` picks from the table of kinds.
"""

"""The kinds of env. Each has an `OpenedEnv` for the compiler to inspect, and a `Simulation` that runs a batch.

`table.py` lists them, and `keys.py` has a spec's `env`. Those two import no array library.
"""

"""The JAX engine, whose `reset` and `step` are pure functions that can be jitted, scanned and sharded.

`env.py` is the self-resetting env, `streams.py` its pure reset and step, and `state.py` its state. `lanes.py` has the
few calls of the stages that the env, the runner and the task collector share.
"""

"""The host engine, which steps a batch of simulations from Python and runs the stages on NumPy.

From the inside out: `upcoming.py` prepares episodes ahead of time, `lanes.py` starts and steps the lanes, `batch.py`
adds seeds, statistics and auto-reset, and `vector.py` and `single.py` put that into Gymnasium's conventions.
"""

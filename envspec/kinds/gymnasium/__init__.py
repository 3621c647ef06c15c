"""`kind: gymnasium`: single Gymnasium envs, stepped one after another in this process or in workers.

`opened.py` describes one env to the compiler. `simulation.py` runs a batch of them: it keeps them in a pool, in which
each is a `lane.Lane`. A `worker_pool.WorkerPool` has one such pool in each of some processes.
"""

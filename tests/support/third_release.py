"""What the tests of `samples/v0.3` compare. The same functions, run by that release, gave the stored values."""

import numpy as np
from released_values import numbers


def draws(env):
    """The draws and the first observations of an env's lanes, as one list of numbers."""
    obs, info = env.reset(seed=3)
    return numbers([obs, {name: drawn for name, drawn in info["params"].items() if not name.startswith("_")}])


def drive(runtime):
    """The observations and the controls of the next three steps of arm.yaml's runtime, as one list of numbers."""
    seen = []
    for size in (1, 2, 3):
        seen.append(runtime.observe({"encoder": [0.1 * size, 0.4], "seen_miss": [0.1], "goal": [0.4, 0.1]}))
        seen.append(runtime.act(np.array([0.3 * size, -0.5])))
    return numbers(seen)

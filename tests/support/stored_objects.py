"""What the tests of pickled objects compare. The same functions, run where a sample was written, gave its values."""

import numpy as np
from released_values import moments, numbers, rollout

import envspec


def drive(runtime):
    """The observations and the commands of a runtime's next two steps, as one list of numbers."""
    seen = []
    for size in (1, 2):
        seen.append(runtime.observe({"q": [0.1 * size, -0.2], "goal": [0.5]}))
        seen.append(runtime.act([0.3, size, -1]))
    return numbers(seen)


def objects_of(pipeline):
    """A pipeline with its layout, the statistics of a short run, and a runtime that is within an episode."""
    env = pipeline.make_train(2)
    env.reset(seed=0)
    for _ in range(20):
        env.step(np.full((2, 3), 0.3, np.float32))
    runtime = pipeline.make_runtime(env.stats)
    drive(runtime)
    return {"pipeline": pipeline, "layout": pipeline.layout, "stats": env.stats, "runtime": runtime}


def values_of(objects):
    """What those objects give, as lists of numbers. This moves the runtime on."""
    stats = objects["stats"]
    return {
        "pipeline": rollout(objects["pipeline"], "heavy", stats),
        "layout": drive(envspec.Runtime(objects["layout"], stats)),
        "stats": moments(stats) + numbers([stats.steps, stats.levels, *stats.progress.results]),
        "runtime": drive(objects["runtime"]),
    }

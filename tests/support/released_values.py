"""What the tests of the released pickles compare. The same functions, run by the first release, gave the stored values."""

import numpy as np


def rollout(pipeline, variant=None, stats=None):
    """The draws, observations and rewards of two lanes over a few steps, as one list of numbers."""
    env = pipeline.make_eval(variant, 2, stats=stats) if variant else pipeline.make_train(2, stats=stats)
    obs, info = env.reset(seed=3)
    seen = [obs, {name: draws for name, draws in info["params"].items() if not name.startswith("_")}]
    for _ in range(3):
        seen += env.step(np.zeros(env.action_space.shape, env.action_space.dtype))[:2]
    env.close()
    return numbers(seen)


def moments(stats):
    """The counts, means and variances of statistics, as one list of numbers."""
    return numbers([[part.count, part.mean, part.variance] for part in (stats.observations["policy"], stats.returns)])


def numbers(tree):
    if isinstance(tree, dict):
        return numbers([tree[key] for key in sorted(tree)])
    if isinstance(tree, list | tuple):
        return [number for part in tree for number in numbers(part)]
    return np.ravel(tree).astype(float).round(6).tolist()

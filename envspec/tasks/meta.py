"""Samples tasks for meta-training, and measures what adaptation gains on the test tasks."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from envspec.arrays import tree_map
from envspec.errors import EnvspecError
from envspec.evaluation.report import Report
from envspec.pipeline import Pipeline, program_of
from envspec.stats.statistics import Stats
from envspec.tasks.collector import Batch, PolicyOf, engine_module, make_collector


def sample_tasks(
    pipeline: Pipeline,
    count: int,
    seed: int | np.random.Generator,
    *,
    split: Literal["train", "test"] = "train",
    replace: bool = False,
) -> np.ndarray:
    """Choose the ids of some of a split's tasks at random.

    Args:
        pipeline: A pipeline with `tasks`.
        seed: A number, or a NumPy generator to draw from.
        replace: Whether one task may be chosen several times.

    Raises:
        EnvspecError: If the split has too few.
    """
    ids = pipeline.tasks(split)
    if count > len(ids) and not replace:
        raise EnvspecError(f"the {split} split has {len(ids)} tasks, not {count}; ask for fewer, or pass replace=True")
    return np.random.default_rng(seed).choice(ids, count, replace=replace)


def meta_evaluate(
    pipeline: Pipeline,
    policy: PolicyOf,
    params: object,
    adapt: Callable[[Any, Batch], object],
    *,
    explore: int = 10,
    episodes: int = 10,
    seed: int = 0,
    stats: Stats | None = None,
    variant: str = "default",
) -> Report:
    """Adapt a policy to each task of a variant's split, and evaluate it before and after.

    Args:
        pipeline: A pipeline with `tasks` and a time limit.
        policy: `policy(params)` gives a policy for a batch of one task's lanes.
        params: The parameters before any adaptation.
        adapt: `adapt(params, batch)` gives the parameters for one task, from the episodes that were explored in it.
        explore: How many episodes of each task `adapt` gets.
        episodes: How many episodes of each task are evaluated.
        seed: Picks the starts, the draws and the noise.
        stats: Training's statistics.
        variant: The variant to play.

    Returns:
        A report with the policies `before` and `after`. Both play the same episodes, which are not the explored ones.

    Raises:
        EnvspecError: If the spec has no tasks or no time limit, or an argument is wrong.
    """
    program = program_of(pipeline)
    tasks = np.array(pipeline.tasks(program.variant(variant).split))
    explored = make_collector(pipeline, policy, explore, variant=variant)(params, tasks, 2 * seed + 1, stats)
    adapted = [adapt(params, explored.of_task(index)) for index in range(len(tasks))]
    collect = make_collector(pipeline, policy, episodes, variant=variant, per_task=True)
    played = {}
    for name, each in {"before": [params] * len(tasks), "after": adapted}.items():
        batch = collect(engine_module(pipeline).stack_params(each), tasks, 2 * seed, stats)
        flat = tree_map(lambda values: np.asarray(values).reshape(-1, *values.shape[2:]), batch.episodes)
        played[name] = {variant: flat}
    return Report(pipeline, seed, played)

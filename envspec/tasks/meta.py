"""Sampling tasks, and measuring what adaptation gains on the test tasks."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from envspec.errors import EnvspecError
from envspec.evaluation.report import Report
from envspec.pipeline import Pipeline
from envspec.stages.arrays import tree_map
from envspec.stages.statistics import Stats
from envspec.tasks.collector import Batch, PolicyOf, make_collector


def sample_tasks(
    pipeline: Pipeline,
    count: int,
    seed: int | np.random.Generator,
    *,
    split: Literal["train", "test"] = "train",
    replace: bool = False,
) -> np.ndarray:
    """The ids of `count` tasks of one split. Without `replace`, all differ."""
    ids = pipeline.tasks(split)
    if count > len(ids) and not replace:
        raise EnvspecError(f"the {split} split has {len(ids)} tasks, not {count}; ask for fewer, or pass replace=True")
    return np.random.default_rng(seed).choice(ids, count, replace=replace)


def meta_evaluate(
    pipeline: Pipeline,
    policy: PolicyOf,
    params: Any,
    adapt: Callable[[Any, Batch], Any],
    *,
    explore: int = 10,
    episodes: int = 10,
    seed: int = 0,
    stats: Stats | None = None,
    variant: str = "default",
) -> Report:
    """On each task of a variant's split: play `explore` episodes, call `adapt(params, batch)`, and evaluate the result.

    The report has the policies `before` and `after`. They play the same `episodes` episodes of each task, which are
    not those that were explored.
    """
    program = pipeline._program
    tasks = np.array(pipeline.tasks(program.variant(variant).split))
    explored = make_collector(pipeline, policy, explore, variant=variant)(params, tasks, 2 * seed + 1, stats)
    adapted = [adapt(params, explored.of_task(index)) for index in range(len(tasks))]
    collect, played = make_collector(pipeline, policy, episodes, variant=variant, per_task=True), {}
    for name, each in {"before": [params] * len(tasks), "after": adapted}.items():
        batch = collect(_by_task(each, pipeline._on_host), tasks, 2 * seed, stats)
        flat = tree_map(lambda values: np.asarray(values).reshape(-1, *values.shape[2:]), batch.episodes)
        played[name] = {variant: flat}
    return Report(pipeline, seed, played)


def _by_task(each: list[Any], on_host: bool) -> Any:
    """Each task's parameters, as a collector with `per_task` takes them."""
    if on_host:  # they may be any objects there, such as networks, so they stay whole
        return np.fromiter(each, object, len(each))
    from envspec.tasks.on_jax import stacked

    return stacked(each)

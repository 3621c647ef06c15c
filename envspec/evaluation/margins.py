"""Finds the values at which a policy breaks: from `nominal`, one path at a time is moved down and up.

Where an episode has several draws of a path, they first all get one value. Then training's own draws are spread out
from nominal, since two motors that are equally weak can be harmless where a weak and a strong one are not.

`ranges` chooses the paths and `breaks` the values to try. This module plays them. All the paths share one batch, whose
plan has code for each of them, so on JAX the search is compiled once. Each path asks for its next values as soon as it
has the scores of its last.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from envspec.compiler.planning import make_plan
from envspec.engines.compiled import CompiledSpec
from envspec.evaluation.breaks import PRECISION, Bar, NotYetPlayed, find_breaks
from envspec.evaluation.measure import Measure
from envspec.evaluation.playing import Batches, Player
from envspec.evaluation.ranges import SearchedPath, searched_paths
from envspec.evaluation.requests import Request
from envspec.evaluation.results import Episodes, Margin
from envspec.evaluation.scheduler import Scheduler
from envspec.evaluation.standing import sound_scores
from envspec.plan.plan import Plan
from envspec.plan.values import RescaledSampler, Sampler
from envspec.sections.base.draft import UsedSettings
from envspec.spec.distributions import Distribution
from envspec.stages.draws import DrawTable


class Point(NamedTuple):
    """A value of a path, or a multiple of its spread in training."""

    value: float
    is_spread: bool

    def __str__(self) -> str:
        return f"{self.value:g} times training's spread" if self.is_spread else f"{self.value:g}"


class FailedSearch(NamedTuple):
    """What the env or the policy has raised in the search along a path, and where."""

    path: str
    point: Point
    error: Exception


class MarginSearch:
    """The search for where a policy's mean, by some measure, gets worse than `bar`. It must be closed."""

    def __init__(self, compiled: CompiledSpec, batches: Batches, measure: Measure, bar: float) -> None:
        self._compiled = compiled
        self._batches = batches
        self._measure = measure
        self._least = measure.sign * bar
        self._nominal = compiled.program.variant("nominal")
        self.paths = searched_paths(compiled.program)

        # The one plan needs room for the largest value of each path, as a delay's queue does.
        furthest = [
            self._nominal.with_distribution(path.address, path.noise or Distribution.constant(path.searched[1]))
            for path in self.paths
        ]
        spread = [self._nominal.with_distribution(path.address, path.spread) for path in self.paths if path.spread]
        self._used = UsedSettings.of([self._nominal, *furthest, *spread], is_shared=True)

        sides = sum(end != path.nominal for path in self.paths for end in path.searched)
        lanes = batches.shared_by(max(sides, 1))
        opened = compiled.program.opened_env(self._nominal)
        engine = compiled.engine
        self._scheduler = Scheduler(lambda plan: closing(engine.make_runner(plan, opened, lanes)), lanes, batches.seed)

    def margins(self, name: str, player: Player, at_nominal: Episodes) -> Iterator[Margin | FailedSearch]:
        """Find where the policy `name` breaks, and give each path's result as it is found.

        If its episodes at nominal are broken, that is where.
        """
        program = self._compiled.program
        scores = sound_scores(program, self._measure, at_nominal)
        if scores.mean() < self._least:
            yield from (_at_nominal(name, path) for path in self.paths)
            return

        bar = Bar(self._least, self._batches.trials, float(scores.std()))
        searches = [_PathSearch(name, path, bar, partial(self._plan, path)) for path in self.paths]
        first = [request for search in searches for request in search.go_on()]
        yield from (search.margin for search in searches if search.margin)

        for request, played in self._scheduler.play(player, first):
            search, point = request.tag
            if isinstance(played, Exception):
                self._scheduler.cancel(search.waiting)
                yield FailedSearch(search.path.path, point, played)
                continue
            scores = sound_scores(program, self._measure, played.episodes)
            search.take(request, scores.reshape(len(request.lanes), -1).mean(axis=1))
            self._scheduler.add(search.go_on())
            if search.margin:
                yield search.margin

    def close(self) -> None:
        """Release the envs."""
        self._scheduler.close()

    def _plan(self, path: SearchedPath, is_spread: bool) -> Plan:
        """Nominal with a path on, whose draws each point then rescales."""
        distribution = path.spread if is_spread else path.noise
        variant = self._nominal.with_distribution(path.address, distribution or Distribution.constant(0))
        binding = self._compiled.program.binding(self._nominal)
        return make_plan(binding, replace(variant, name=f"margins/{path.path}"), self._used)


class _PathSearch:
    """The search along one path. It keeps each score that it gets, and runs `find_breaks` over those again.

    Attributes:
        waiting: Its requests that have not come back.
        margin: Its result, once it needs no more episodes.
    """

    def __init__(self, policy: str, path: SearchedPath, bar: Bar, plan_of: Callable[[bool], Plan]) -> None:
        self._policy = policy
        self.path = path
        self._bar = bar
        self._plan_of = cache(plan_of)
        self._scores: dict[Point, dict[int, float]] = {}  # by the number of the start
        self.waiting: list[Request] = []
        self.margin: Margin | None = None

    def take(self, request: Request, scores: np.ndarray) -> None:
        """Note the mean score of each trial of one of its requests."""
        _, point = request.tag
        self._scores[point].update(zip(request.lanes.tolist(), scores.tolist(), strict=True))
        self.waiting.remove(request)

    def go_on(self) -> list[Request]:
        """Search as far as the scores allow, and give the new requests that this has led to."""
        earlier = len(self.waiting)
        with suppress(NotYetPlayed):
            self.margin = self._search()
        return self.waiting[earlier:]

    def _search(self) -> Margin:
        path = self.path
        margin = _at_nominal(self._policy, path)
        breaks = find_breaks(
            partial(self._play, False),
            self._bar,
            path.nominal,
            path.searched,
            path.is_whole,
            holds=path.starts_at_nominal,
            edges=path.trained,
            required=path.own_values,
        )
        margin["low"], margin["high"] = (None if value is None else path.as_played(value) for value in breaks)
        if path.spread and path.nominal not in (margin["low"], margin["high"]):
            self._search_spread(margin)
        return margin

    def _search_spread(self, margin: Margin) -> None:
        """Put a break by the draws' spread into `margin`, if one is nearer than the breaks that it has."""
        path = self.path
        widest = _widest_spread(path, margin)
        if widest <= 0:
            return
        play = partial(self._play, True)
        _, spread = find_breaks(play, self._bar, 0, (0, widest), required=[1])  # a spread of 1 is training's own
        if spread is None:
            return
        low, high = path.ends_at(spread)
        margin["by_spread"] = []
        if low < path.nominal:
            margin["low"] = _possible(path, low)
            margin["by_spread"].append("low")
        if high > path.nominal:
            margin["high"] = _possible(path, high)
            margin["by_spread"].append("high")

    def _play(self, is_spread: bool, values: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """Look up the scores of some trials, and request those that are missing."""
        under_way = {request.tag[1] for request in self.waiting}
        scores = np.zeros(len(values))
        is_complete = True
        for value in dict.fromkeys(values.tolist()):
            point = Point(value, is_spread)
            known = self._scores.setdefault(point, {})
            own = starts[values == value].tolist()
            missing = [start for start in own if start not in known]
            if not missing:
                scores[values == value] = [known[start] for start in own]
                continue
            is_complete = False
            if point not in under_way:
                plan = _moved(self._plan_of(is_spread), self.path, point)
                self.waiting.append(Request(plan, np.array(missing), tag=(self, point)))
        if not is_complete:
            raise NotYetPlayed
        return scores


def _at_nominal(policy: str, path: SearchedPath) -> Margin:
    return Margin(
        policy=policy,
        path=path.path,
        low=path.nominal,
        high=path.nominal,
        trained=list(path.trained),
        searched=list(path.searched),
    )


def _widest_spread(path: SearchedPath, margin: Margin) -> float:
    """The spread goes until its draws fill the searched range, or would only find one of the breaks again."""
    reachable = [spread for spread in map(path.spread_to, path.searched) if math.isfinite(spread)]
    widest = max(reachable, default=0)
    precision = PRECISION * (path.searched[1] - path.searched[0])
    for found in (margin["low"], margin["high"]):
        if found is None or math.isinf(path.spread_to(found)):
            continue
        at_break = path.spread_to(found)
        short_of_it = at_break * (1 - precision / abs(found - path.nominal))
        if at_break > 1:  # whether training's own draws hold is never left open
            short_of_it = max(short_of_it, 1)
        widest = min(widest, short_of_it)
    return widest


def _possible(path: SearchedPath, value: float) -> float:
    value = float(np.clip(value, *path.searched))
    return float(round(value)) if path.is_whole else value


def _moved(plan: Plan, path: SearchedPath, point: Point) -> Plan:
    episode = _rescaled(plan.values.episode, plan.episode_draws, path, point)
    step = _rescaled(plan.values.step, plan.step_draws, path, point)
    return replace(plan, values=plan.values._replace(episode=episode, step=step))


def _rescaled(sampler: Sampler | None, table: DrawTable, path: SearchedPath, point: Point) -> Any:
    if sampler is None:
        return None
    factor = np.ones(table.width)
    shift = np.zeros(table.width)
    low = np.full(table.width, -np.inf)
    high = np.full(table.width, np.inf)
    is_whole = np.zeros(table.width, bool)

    columns = table.columns.get(path.address, slice(0))
    if point.is_spread:  # nominal + spread * (draw - nominal)
        factor[columns] = point.value
        shift[columns] = (1 - point.value) * path.nominal
        low[columns], high[columns] = path.searched
        is_whole[columns] = path.is_whole
    elif path.noise:
        factor[columns] = point.value / path.trained[1]
    else:  # the draw is zero
        shift[columns] = point.value
    return RescaledSampler(sampler, factor, shift, low, high, is_whole)

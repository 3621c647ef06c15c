"""Finds the values at which a policy breaks: from `nominal`, one path at a time is moved down and up.

Where an episode has several draws of a path, they first all get one value. Then training's own draws are spread out
from nominal, since two motors that are equally weak can be harmless where a weak and a strong one are not.

`ranges` chooses the paths and `breaks` the values to try. This module plays them. All the paths share one runner, whose
plan has code for each of them, so on JAX the search is compiled once.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from envspec.compiler.planning import make_plan
from envspec.engines.base import Runner
from envspec.engines.compiled import CompiledSpec
from envspec.evaluation.breaks import PRECISION, Bar, find_breaks
from envspec.evaluation.playing import Batches, Player, play_trials
from envspec.evaluation.ranges import SearchedPath, searched_paths
from envspec.evaluation.results import Episodes, Margin
from envspec.evaluation.standing import is_spoiled
from envspec.plan.values import Sampler, SamplerByLane
from envspec.sections.base.draft import UsedSettings
from envspec.spec.distributions import Distribution
from envspec.spec.variants import Variant
from envspec.stages.draws import DrawTable


class MarginSearch:
    """The search for where a policy's mean return falls below `least`. It must be closed."""

    def __init__(self, compiled: CompiledSpec, batches: Batches, least: float) -> None:
        self._compiled = compiled
        self._batches = batches
        self._least = least
        self._nominal = compiled.program.variant("nominal")
        self.paths = searched_paths(compiled.program)

        # The one plan needs room for the largest value of each path, as a delay's queue does.
        furthest = [
            self._nominal.with_distribution(path.address, path.noise or Distribution.constant(path.searched[1]))
            for path in self.paths
        ]
        spread = [self._nominal.with_distribution(path.address, path.spread) for path in self.paths if path.spread]
        self._used = UsedSettings.of([self._nominal, *furthest, *spread], is_shared=True)

        self._lanes = math.ceil(batches.trials / batches.per_variant)  # batches of equal size, so that few lanes idle
        self._runner: Runner | None = None
        self.last_tried = ""  # the values that were played last, for the message if that fails

    def margin(self, path: SearchedPath, name: str, player: Player, at_nominal: Episodes) -> Margin:
        """Find where the policy `name` breaks along one path. If its episodes at nominal are broken, that is where."""
        margin = Margin(
            policy=name,
            path=path.path,
            low=path.nominal,
            high=path.nominal,
            trained=list(path.trained),
            searched=list(path.searched),
        )
        if at_nominal.returns.mean() < self._least or is_spoiled(self._compiled.program, at_nominal).any():
            return margin

        bar = Bar(self._least, self._batches.trials, float(at_nominal.returns.std()))
        margin["low"], margin["high"] = find_breaks(
            partial(self._play, path, player, False),
            bar,
            path.nominal,
            path.searched,
            path.is_whole,
            holds=path.starts_at_nominal,
            edges=path.trained,
            required=path.own_values,
        )
        if path.spread and path.nominal not in (margin["low"], margin["high"]):
            self._search_spread(path, player, bar, margin)
        return margin

    def close(self) -> None:
        """Release the envs. A later search makes new ones."""
        runner = self._runner
        self._runner = None
        if runner:
            runner.close()

    def _search_spread(self, path: SearchedPath, player: Player, bar: Bar, margin: Margin) -> None:
        """Put a break by the draws' spread into `margin`, if one is nearer than the breaks that it has."""
        widest = _widest_spread(path, margin)
        if widest <= 0:
            return
        play = partial(self._play, path, player, True)
        _, spread = find_breaks(play, bar, 0, (0, widest), required=[1])  # a spread of 1 is training's own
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

    def _play(
        self, path: SearchedPath, player: Player, is_spread: bool, values: np.ndarray, starts: np.ndarray
    ) -> np.ndarray:
        """The mean return of each trial. Where rewards are costs an early fault would look good, so it gives -inf."""
        program = self._compiled.program
        self.last_tried = " to ".join(dict.fromkeys(f"{end:g}" for end in (values.min(), values.max())))
        if is_spread:
            self.last_tried += " times training's spread"

        plan = make_plan(program.binding(self._nominal), self._with_path_on(path, is_spread), self._used)
        if not self._runner:
            self._runner = self._compiled.engine.make_runner(plan, program.opened_env(self._nominal), self._lanes)

        everything = self._batches.trials * plan.trial
        returns = []
        for first in range(0, len(values), self._lanes):
            rows = np.minimum(first + np.arange(self._lanes), len(values) - 1)  # the last value fills the batch
            episode = _by_lane(plan.values.episode, plan.episode_draws, path, is_spread, values[rows])
            step = _by_lane(plan.values.step, plan.step_draws, path, is_spread, values[rows])
            moved = replace(plan, values=plan.values._replace(episode=episode, step=step))
            played = play_trials(self._runner, moved, player, self._batches.seed, starts[rows], everything).episodes
            paid = np.where(is_spoiled(program, played), -np.inf, played.returns)
            returns.append(paid.reshape(self._lanes, -1).mean(axis=1))
        return np.concatenate(returns)[: len(values)]

    def _with_path_on(self, path: SearchedPath, is_spread: bool) -> Variant:
        distribution = path.spread if is_spread else path.noise
        variant = self._nominal.with_distribution(path.address, distribution or Distribution.constant(0))
        return replace(variant, name=f"margins/{path.path}")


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


def _by_lane(sampler: Sampler | None, table: DrawTable, path: SearchedPath, is_spread: bool, values: np.ndarray) -> Any:
    """Give each lane its value of a path."""
    if sampler is None:
        return None
    factor = np.ones((len(values), table.width))
    shift = np.zeros((len(values), table.width))
    low = np.full(table.width, -np.inf)
    high = np.full(table.width, np.inf)
    is_whole = np.zeros(table.width, bool)

    columns = table.columns.get(path.address, slice(0))
    if is_spread:  # nominal + spread * (draw - nominal)
        factor[:, columns] = values[:, None]
        shift[:, columns] = (1 - values[:, None]) * path.nominal
        low[columns], high[columns] = path.searched
        is_whole[columns] = path.is_whole
    elif path.noise:
        factor[:, columns] = values[:, None] / path.trained[1]
    else:  # the draw is zero
        shift[:, columns] = values[:, None]
    return SamplerByLane(sampler, factor, shift, low, high, is_whole)

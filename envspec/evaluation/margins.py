"""Finds the values at which a policy breaks: from `nominal`, one path at a time is moved down and up.

`ranges` chooses the paths and `breaks` the values to try. This module plays them. All the paths share one runner, whose
plan has code for each of them, so on JAX the search is compiled once.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from envspec.compiler.planning import UsedSettings, make_plan
from envspec.engines.base import Runner
from envspec.engines.compiled import CompiledSpec
from envspec.evaluation.breaks import Bar, find_breaks
from envspec.evaluation.playing import Batches, Player, play_trials
from envspec.evaluation.ranges import SearchedPath, searched_paths
from envspec.evaluation.results import Episodes, Margin
from envspec.plan.plan import DrawTable, Plan
from envspec.plan.values import Sampler, SamplerByLane
from envspec.spec.distributions import Distribution
from envspec.spec.variants import Variant


class MarginSearch:
    """The search of one evaluation. It must be closed.

    Attributes:
        paths: The paths to search.
        last_tried: The values that were played last, for the message if that has failed.
    """

    def __init__(self, compiled: CompiledSpec, batches: Batches, least: float) -> None:
        """Choose the paths. Nothing is played yet.

        Args:
            compiled: The spec with its engine.
            batches: How the evaluation plays a variant.
            least: The mean return below which a policy counts as broken.
        """
        self._compiled, self._batches, self._least = compiled, batches, least
        self._nominal, self.paths = compiled.program.variant("nominal"), searched_paths(compiled.program)
        furthest = [
            self._nominal.with_distribution(path.address, path.noise or Distribution.constant(path.searched[1]))
            for path in self.paths
        ]
        self._used = UsedSettings.of([self._nominal, *furthest], is_shared=True)
        calls = -(-batches.trials // batches.lanes)
        self._lanes = -(-batches.trials // calls)  # batches of equal size, so that few lanes only fill them
        self._runner: Runner | None = None
        self.last_tried = ""

    def margin(self, path: SearchedPath, name: str, player: Player, at_nominal: Episodes) -> Margin:
        """Search along one path.

        Args:
            path: One of `paths`.
            name: The policy's name.
            player: The policy.
            at_nominal: Its episodes of `nominal`.

        Returns:
            Where it breaks. If it is broken at nominal, that is where.
        """
        low: float | None = path.nominal
        high: float | None = path.nominal
        if at_nominal.returns.mean() >= self._least and not at_nominal.faults["nan"].any():
            bar = Bar(self._least, self._batches.trials, float(at_nominal.returns.std()))
            play = partial(self._play, path, player)
            low, high = find_breaks(play, bar, path.nominal, path.searched, path.is_whole, path.starts_at_nominal)
        return Margin(
            policy=name, path=path.path, low=low, high=high, trained=list(path.trained), searched=list(path.searched)
        )

    def close(self) -> None:
        """Release the envs. A later search makes new ones."""
        runner, self._runner = self._runner, None
        if runner:
            runner.close()

    def _play(self, path: SearchedPath, player: Player, values: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """The mean return of each trial. Where rewards are costs an early NaN would look good, so it counts as -inf."""
        program, returns = self._compiled.program, []
        self.last_tried = " to ".join(dict.fromkeys(f"{end:g}" for end in (values.min(), values.max())))
        plan = make_plan(program.binding(self._nominal), self._with_path_on(path), self._used)
        if not self._runner:
            self._runner = self._compiled.engine.make_runner(plan, program.opened_env(self._nominal), self._lanes)
        for first in range(0, len(values), self._lanes):
            rows = np.minimum(first + np.arange(self._lanes), len(values) - 1)
            moved, everything = self._at(plan, path, values[rows]), self._batches.trials * plan.trial
            played = play_trials(self._runner, moved, player, self._batches.seed, starts[rows], everything).episodes
            paid = np.where(played.faults["nan"] > 0, -np.inf, played.returns)
            returns.append(paid.reshape(self._lanes, -1).mean(axis=1))
        return np.concatenate(returns)[: len(values)]

    def _with_path_on(self, path: SearchedPath) -> Variant:
        variant = self._nominal.with_distribution(path.address, path.noise or Distribution.constant(0))
        return replace(variant, name=f"margins/{path.path}")

    def _at(self, plan: Plan, path: SearchedPath, values: np.ndarray) -> Plan:
        """Give each lane its value: a noise is scaled to it, and to any other draw, which is zero, it is added."""

        def by_lane(sampler: Sampler | None, table: DrawTable) -> Any:
            factor, shift = np.ones((len(values), table.width)), np.zeros((len(values), table.width))
            columns = table.columns.get(path.address, slice(0))
            if path.noise:
                factor[:, columns] = values[:, None] / path.trained[1]
            else:
                shift[:, columns] = values[:, None]
            return sampler and SamplerByLane(sampler, factor, shift)

        episode, step = by_lane(plan.values.episode, plan.episode_draws), by_lane(plan.values.step, plan.step_draws)
        return replace(plan, values=plan.values._replace(episode=episode, step=step))

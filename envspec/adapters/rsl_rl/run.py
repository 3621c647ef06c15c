"""Keeps the statistics that rsl_rl's models see. They are the engine's own, but for ranks, checkpoints and teachers."""

from collections.abc import Mapping
from dataclasses import replace
from typing import cast

import numpy as np

from envspec.adapters.rsl_rl.batches import Batch
from envspec.adapters.rsl_rl.ranks import Ranks, is_joined
from envspec.errors import EnvspecError, listing
from envspec.plan.plan import Plan
from envspec.stages.curriculum import Results
from envspec.stages.moments import Moments
from envspec.stats.statistics import Stats
from envspec.stats.training_progress import starting_progress


class Run:
    """The statistics, the steps and the levels of one env's run. `plan` is the whole run's, and `batch` this rank's.

    Attributes:
        frozen: The moments of the groups that a teacher reads, by name. They do not learn.
    """

    def __init__(self, plan: Plan, batch: Batch, ranks: Ranks) -> None:
        self._plan = plan
        self._batch = batch
        self._ranks = ranks
        self.frozen: dict[str, Moments] = {}
        self._restored: Stats | None = None  # what a checkpoint has given
        self._has_compared = False
        self._of_all_ranks: Stats | None = None
        if ranks.size > 1:
            self._of_all_ranks = ranks.sum_of_shares(batch.stats, exchange=False)

    @property
    def stats(self) -> Stats:
        """The whole run's statistics. One rank may ask for them alone."""
        stats = self._of_all_ranks or self._batch.stats
        return replace(stats, observations=stats.observations | self.frozen)

    @property
    def moments_to_use(self) -> Mapping[str, Moments]:
        """The moments that normalize some groups in the place of the engine's own."""
        if self._of_all_ranks:
            return self._of_all_ranks.observations | self.frozen
        return self.frozen

    def restore(self, stats: Stats) -> None:
        """Take over a checkpoint's statistics. If they have a progress, go on from it with new episodes."""
        if stats.progress:
            stats = replace(stats, progress=starting_progress(np, self._plan, stats.progress).on_host())
        share = self._ranks.share_of(stats)
        if share.progress:
            self._batch.restart(share)
        # The restart's own observations must not count: the weights belong to exactly these moments.
        self._batch.set_moments(share)
        self._restored = stats
        if self._of_all_ranks:
            self._of_all_ranks = replace(stats, progress=stats.progress or self._of_all_ranks.progress)

    def before_learning(self, num_envs: int) -> Stats | None:
        """Let the ranks compare themselves, when they first learn.

        If this one has loaded nothing, return what the first has loaded, as rsl_rl gives it that rank's weights.
        """
        if self._has_compared or self._ranks.size == 1 or not is_joined():
            return None
        self._has_compared = True
        answers = cast("list[tuple[int, Stats | None]]", self._ranks.from_each((num_envs, self._restored)))
        sizes = [size for size, _ in answers]
        if len(set(sizes)) > 1:
            raise EnvspecError(f"the ranks have {listing(sizes)} lanes; give all of them the same num_envs")
        _, of_first = answers[0]
        return None if self._restored else of_first

    def after_step(self) -> None:
        """Add up the ranks' shares, and move the adaptive levels. All get the same sum, and so the same move."""
        if self._ranks.size == 1:
            return
        own = self._batch.stats
        assert own.progress
        has_news = bool(own.observations or own.returns or own.progress.results)
        total = self._ranks.sum_of_shares(own, exchange=has_news and is_joined())

        progress = total.progress
        if progress and progress.results and own.progress.results and self._plan.curriculum:
            levels, results = self._plan.curriculum.judged(np, progress.levels, progress.results)
            is_judged = results.episodes != progress.results.episodes
            if is_judged.any():
                left = Results(*(np.where(is_judged, 0, each) for each in own.progress.results))
                self._batch.set_progress(replace(own.progress, levels=levels, results=left))
                total = replace(total, progress=replace(progress, levels=levels, results=results).on_host())
        self._of_all_ranks = total

    def set_levels(self, levels: Mapping[str, object]) -> None:
        """Set some of the curriculum's levels by hand."""
        self._batch.set_levels(levels)
        total = self._of_all_ranks
        if total and total.progress:
            own = np.array(list(self._batch.stats.levels.values()))
            self._of_all_ranks = replace(total, progress=replace(total.progress, levels=own))

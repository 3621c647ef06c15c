"""Keeps an SB3 env's statistics those of the model that uses it."""

import weakref
from dataclasses import replace
from typing import NamedTuple

from stable_baselines3.common.base_class import BaseAlgorithm

from envspec.adapters.groups import select_group
from envspec.adapters.restoring import Given, moments_for, require_given_stats
from envspec.adapters.trainers import SB3
from envspec.arrays import leaves
from envspec.engines.host.batch import HostBatch
from envspec.errors import EnvspecError
from envspec.stats.statistics import Stats
from envspec.stats.training_progress import TrainingProgress
from envspec.storage import Checkpoint


class Source(NamedTuple):
    """Where some weights come from: a name for messages, and envspec's record, if it had a part in saving them."""

    name: str
    checkpoint: Checkpoint | None

    @property
    def steps_taken(self) -> int:
        """The steps that their env had taken, over all the runs that it resumed."""
        return self.checkpoint.options.get("steps_taken", 0) if self.checkpoint else 0


LOADED: weakref.WeakKeyDictionary[BaseAlgorithm, Source] = weakref.WeakKeyDictionary()
"""The file that each model was loaded from. A model without an env has its statistics only there."""


class EnvStats:
    """The statistics of one env of a pair.

    `home` is the training lanes whose statistics it uses, or those of a model that was loaded into an eval env.
    """

    def __init__(self, batch: HostBatch, group: str | None, given: Given) -> None:
        self._batch = batch
        self._groups = leaves(select_group(batch.plan.layout.structure, group))
        self.given = given
        self.home: HostBatch | Stats = batch.stats_source or batch

    def found_in(self, source: Source, resumes: bool, strict: bool = True) -> Stats | None:
        """Check that stored weights fit the env, and work out its statistics for them; or None if it keeps its own.

        If the model's count of steps `resumes`, they have the progress to go on from. Without `strict`, weights that
        do not fit are not refused, as the user wants whatever fits.
        """
        plan = self._batch.plan
        resumes = resumes and plan.updates_stats and not self.given.starts_anew
        if not source.checkpoint:
            require_given_stats(SB3, source.name, plan, self.given, self._groups, resumes=resumes)
            return None

        stored = source.checkpoint.stats
        trained_on = leaves(select_group(stored.layout.structure, source.checkpoint.options["group"]))
        try:
            moments = moments_for(stored, trained_on, plan.layout, self._groups, source.name)
        except EnvspecError:
            if strict:
                raise
            return None

        own = self._batch.stats
        if stored.fingerprint == own.fingerprint:
            moments = stored.observations  # also the groups that the model does not see
        returns = own.returns and (stored.returns or own.returns)
        progress = None
        if resumes:  # the first release has stored only the steps
            progress = stored.progress or TrainingProgress.after(source.steps_taken)
        return replace(own, observations=own.observations | moments, returns=returns, progress=progress)

    def restore(self, stats: Stats | None) -> None:
        """Take over what `found_in` gave."""
        if not stats:
            return
        self._batch.stats = stats
        if not self._batch.run:
            self.home = stats
        elif stats.progress:
            self._batch.resume(stats.progress)

    def show(self, visitor: HostBatch | Stats | None) -> None:
        """Until its next reset, let an eval env use the statistics of the model that it evaluates, or else its own."""
        source = visitor or self.home
        if isinstance(source, HostBatch):
            self._batch.stats_source = source
        else:
            self._batch.stats = source

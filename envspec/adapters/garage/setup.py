"""Describes a pipeline in garage's terms, and refuses the specs that garage cannot run."""

import pickle
import uuid
from dataclasses import replace
from functools import cached_property
from typing import Self, TypeVar

import akro
import garage
from gymnasium import spaces

from envspec.adapters import groups
from envspec.adapters.trainers import GARAGE
from envspec.engines.host.single import SingleEnv
from envspec.engines.host.vector import HostEnv
from envspec.episodes.stagger import without_stagger
from envspec.errors import EnvspecError, listing
from envspec.pipeline import Pipeline, program_of
from envspec.plan.plan import EVAL, NO_LIMIT, Plan
from envspec.stats import statistics
from envspec.stats.statistics import Stats
from envspec.stats.training_progress import refuse_curriculum

_Nested = TypeVar("_Nested")


class Setup:
    """What all the envs of one `TaskSampler` share. Its copies recognize each other by their `identity`.

    It is pickled with every update, so it unpickles its pipeline only when it has to make an env.
    """

    def __init__(
        self, pipeline: Pipeline, variant: str | None, stats: Stats | None, group: str | None, render_mode: str | None
    ) -> None:
        plan = program_of(pipeline).plan(program_of(pipeline).variant_or_training(variant))
        refuse_curriculum(plan, "garage")
        _require_supported(plan, stats)
        self.identity = uuid.uuid4()
        self.render_mode = render_mode
        self._pipeline = pipeline
        self._pickled = pickle.dumps(pipeline)
        self._variant = variant
        self._stats = statistics.on_host(statistics.frozen_stats(plan.layout, stats))
        self._group = groups.group_key(GARAGE, plan.layout, group)
        observations = _to_akro(self.select_group(plan.wiring.observation_space))
        self.spec = garage.EnvSpec(observations, _to_akro(plan.wiring.action_space), int(plan.values.time_limit))

    @cached_property
    def _pipeline(self) -> Pipeline:
        return pickle.loads(self._pickled)

    def make_env(self) -> SingleEnv:
        """Make a single env whose statistics are frozen."""
        program = program_of(self._pipeline)
        variant = program.variant_or_training(self._variant)
        # Stored snapshots draw from the EVAL stream. Each env has a hashed seed, so it repeats no evaluation episode.
        plan = replace(without_stagger(program.plan(variant)), stream=EVAL, updates_stats=False)
        return SingleEnv(HostEnv(plan, program.opened_env(variant), 1, self._stats, render_mode=self.render_mode))

    def select_group(self, values: _Nested) -> _Nested:
        """Take the chosen group out of an observation, or out of its space."""
        return groups.select_group(values, self._group)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __getstate__(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if key != "_pipeline"}


def _require_supported(plan: Plan, stats: Stats | None) -> None:
    names = groups.normalized_groups(plan.layout)
    if names and stats is None:
        raise EnvspecError(
            f"the spec normalizes {listing(names)}, and garage's workers cannot share running statistics; pass frozen "
            "ones as stats=, such as the `stats` of pipeline.make_train() after some steps, or remove `normalize`"
        )
    if plan.rewards.normalize:
        raise EnvspecError(
            "rewards.normalize needs running statistics, which garage's workers cannot share; use rewards.scale"
        )
    if plan.values.time_limit == NO_LIMIT:
        raise EnvspecError("garage pads episodes to a time limit, and this env has none; set episode.length")


def _to_akro(space: spaces.Space[object]) -> akro.Space:
    if isinstance(space, spaces.Box):
        return akro.Box(space.low, space.high, dtype=space.dtype)
    if isinstance(space, spaces.Discrete) and space.start == 0:
        return akro.Discrete(int(space.n))
    raise EnvspecError(  # other actions have been refused already
        f"the observations are {space}, and garage takes a Box, or a Discrete that starts at 0; "
        "write a group under `observations`"
    )

"""The stages that an observation term's values pass through, in the order of `TERM_STAGES`.

Each stage is one class, which says which terms need it and what it does to their values. A new one needs such a class,
a place in the table, and its key in `sections/observations/model.py`. Where that key goes decides what a robot does:

- A key of `Corruption` is drawn, so variants can change it. The robot's runtime leaves its stage out, except for what
  `sections/observations/fixed.py` finds.
- Any other key of `Term` goes into the layout's `options`, and so into the fingerprint and the runtime.
"""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from envspec.arrays import clip, constant, enqueue, has_unknown_value, lagged, one_hot, repeated
from envspec.layout.layout import TermLayout
from envspec.spec.nodes import Address
from envspec.stages.draws import Draws
from envspec.tracing.tracer import untraced
from envspec.types import Array, Namespace


@dataclass(frozen=True)
class TermContext:
    """What the stages know of one term.

    Attributes:
        dtype: The dtype of its group.
        drawn: For each of its keys that is drawn, the largest value that it can have. A robot has only the fixed ones.
        limits: The lowest and the highest raw value, which noise must respect, in a group that keeps its bounds.
    """

    layout: TermLayout
    dtype: str
    address: Address = ()
    drawn: Mapping[str, float] = field(default_factory=dict)
    limits: tuple[np.ndarray, np.ndarray] | None = None


@dataclass
class StageMemory:
    """What the stages keep from one observation to the next, each under an address of its own.

    `last` is None at an episode's first. A stage that keeps anything must write it to `kept` at every observation.
    """

    last: Mapping[Address, Array] | None
    kept: dict[Address, Array]


@dataclass(frozen=True)
class TermStage(ABC):
    """One stage of one term."""

    term: TermContext

    @abstractmethod
    def is_needed(self) -> bool:
        """Return whether the term uses this stage. One that it does not use costs nothing."""

    @abstractmethod
    def apply(self, xp: Namespace, values: Array, draws: Draws, memory: StageMemory) -> Array:
        """Transform the result of the stages before, which has a row for each lane."""


class OneHot(TermStage):
    """Encodes discrete values as one-hot vectors."""

    def is_needed(self) -> bool:
        return bool(self.term.layout.levels)

    def apply(self, xp: Namespace, values: Array, draws: Draws, memory: StageMemory) -> Array:
        layout = self.term.layout
        assert layout.levels
        if xp is np:
            self._warn_of_unknown(values)
        return one_hot(xp, values, layout.levels)

    @untraced
    def _warn_of_unknown(self, values: Array) -> None:
        layout = self.term.layout
        if has_unknown_value(values, layout.levels or ()):
            message = f"{layout.source} is outside its space, so the one-hot term {layout.name} reads all zeros"
            warnings.warn(f"{message}; widen the env's observation_space", stacklevel=1)


class Cast(TermStage):
    """Gives the values their group's dtype. A large offset comes off first, as float32 would swallow what it leaves."""

    def is_needed(self) -> bool:
        return True

    def apply(self, xp: Namespace, values: Array, draws: Draws, memory: StageMemory) -> Array:
        if self.term.layout.offset:
            values = _without_large_offset(xp, self.term.layout, values)
        return values.astype(self.term.dtype, copy=False)


class SensorError(TermStage):
    """Adds `noise` and `bias`."""

    @cached_property
    def _addresses(self) -> list[Address]:
        return [(*self.term.address, key) for key in ("noise", "bias") if key in self.term.drawn]

    def is_needed(self) -> bool:
        return bool(self._addresses)

    def apply(self, xp: Namespace, values: Array, draws: Draws, memory: StageMemory) -> Array:
        noisy = values
        for address in self._addresses:
            noisy = noisy + draws[address]
        if self.term.limits:  # they hold the noise, and not a value that is beyond them by itself
            low, high = (_without_large_offset(np, self.term.layout, end) for end in self.term.limits)
            if values.dtype.kind != "f":
                noisy = xp.round(noisy)
            noisy = clip(xp, noisy, xp.minimum(low, values), xp.maximum(high, values))
        return noisy.astype(values.dtype, copy=False)


class Delay(TermStage):
    """Applies `delay`. At an episode's start its queue holds copies of the first observation."""

    def is_needed(self) -> bool:
        return bool(self.term.drawn.get("delay"))

    def apply(self, xp: Namespace, values: Array, draws: Draws, memory: StageMemory) -> Array:
        address = (*self.term.address, "delay")
        if memory.last is None:
            memory.kept[address] = repeated(xp, values, int(self.term.drawn["delay"]) + 1)
        else:
            memory.kept[address] = enqueue(xp, memory.last[address], values)
        return lagged(xp, memory.kept[address], draws[address])


class Dropout(TermStage):
    """Applies `dropout`: now and then the whole term reads zero, before any offset, as a dead sensor does."""

    def is_needed(self) -> bool:
        return "dropout" in self.term.drawn

    def apply(self, xp: Namespace, values: Array, draws: Draws, memory: StageMemory) -> Array:
        dead = _without_large_offset(xp, self.term.layout, xp.zeros_like(values))
        is_dropped = draws[*self.term.address, "dropout"] >= 1
        return xp.where(is_dropped, dead, values).astype(values.dtype, copy=False)


class Offset(TermStage):
    """Subtracts `offset`, unless it is so large that `Cast` has done so."""

    def is_needed(self) -> bool:
        return bool(self.term.layout.offset) and not self.term.layout.has_large_offset

    def apply(self, xp: Namespace, values: Array, draws: Draws, memory: StageMemory) -> Array:
        return values - constant(self.term.layout.offset)


class Scale(TermStage):
    """Multiplies by `scale`."""

    def is_needed(self) -> bool:
        return bool(self.term.layout.scale)

    def apply(self, xp: Namespace, values: Array, draws: Draws, memory: StageMemory) -> Array:
        return values * constant(self.term.layout.scale)


class Clip(TermStage):
    """Applies `clip`."""

    def is_needed(self) -> bool:
        return bool(self.term.layout.clip)

    def apply(self, xp: Namespace, values: Array, draws: Draws, memory: StageMemory) -> Array:
        assert self.term.layout.clip
        return clip(xp, values, *self.term.layout.clip)


TERM_STAGES: tuple[type[TermStage], ...] = (OneHot, Cast, SensorError, Delay, Dropout, Offset, Scale, Clip)
"""The table of stages, in the order in which they run."""


def stages_of(term: TermContext) -> tuple[TermStage, ...]:
    """Choose the stages that a term needs, in order."""
    stages = [stage_type(term) for stage_type in TERM_STAGES]
    return tuple(stage for stage in stages if stage.is_needed())


def _without_large_offset(xp: Namespace, term: TermLayout, values: Array) -> Array:
    if not term.has_large_offset:
        return values
    offset = constant(term.offset, "float64")
    if xp is np or xp.result_type(float) == np.float64:
        return values - offset
    # JAX has no float64 by default, so the offset is taken off in two parts. XLA would add two constants up again,
    # unless something stands between them.
    fits = values.dtype == np.int32 and np.abs(offset).max() < 2**31
    most = offset.astype(np.int32 if fits else np.float32)
    return xp.nan_to_num((values - most).astype(np.float32)) - (offset - most).astype(np.float32)

"""The families of distributions, such as `uniform`. To add one, write its class and list it in `FAMILIES`.

The schema, the static checks and both engines learn of it from that table. Every draw is an inverse CDF applied to a
uniform number, written against the array library that it is given, so this module imports none.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Generic, TypeVar

from pydantic import model_validator

from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.fields import Bounds, Filled, Model, Number, Positive, doc, interval, number, whole

if TYPE_CHECKING:
    from envspec.arrays import Random
    from envspec.types import Array

_FARTHEST_BOUND = 8  # standard deviations
_TYPICAL_SIGMAS = 3
_MOST_INTEGERS = 2**22  # a draw has 23 bits

Range = tuple[float, float]
Value = TypeVar("Value")


class Family(ABC, Generic[Value]):
    """One family of distributions. `Value` is what a spec writes under the family's key, once it is validated.

    Attributes:
        annotation: The Pydantic type that validates its value.
    """

    key: ClassVar[str]
    annotation: ClassVar[object]
    description: ClassVar[str]
    parameter_count: ClassVar[int] = 2

    @abstractmethod
    def parameters(self, value: Value, table: list[float]) -> tuple[float, ...]:
        """Work out the `parameter_count` numbers for `inverse_cdf`. The engines keep them as data, so they can change.

        Args:
            value: The distribution, which gives more than one value.
            table: Holds the numbers whose count differs from one distribution to the next. This may append to it.
        """

    @abstractmethod
    def inverse_cdf(self, random: Random, uniform: Array, parameters: Sequence[Array], table: Array) -> Array:
        """Turn uniform numbers into draws of the same shape. The caller then clips them to the distribution's range.

        Args:
            uniform: Numbers in (0, 1), with a row for each lane and a column for each value that is drawn.
            parameters: What `parameters` gave, as arrays with an entry for each column. They are zero in the columns
                of other families, whose results are thrown away.
            table: What `parameters` has appended for all the columns.
        """

    def check(self, value: Value) -> None:
        """Raise a `Mistake` for a value that `annotation` lets through, and that is still no distribution."""

    def range(self, value: Value) -> Range:
        """Give the lowest and the highest value, which may be infinite. By default, those of the numbers in `value`."""
        assert isinstance(value, tuple)
        return min(value), max(value)

    def typical_range(self, value: Value) -> Range:
        """Give the range with a finite stand-in for an open end, for `envspec check` to try."""
        return self.range(value)

    def outcomes(self, value: Value) -> Sequence[float] | None:
        """List equally likely values, among which one may stand twice. None for a continuous distribution."""
        return None

    def describe(self, value: Value) -> str:
        """Give a short text for `show` and for messages, such as "uniform[0, 1]"."""
        assert isinstance(value, tuple)
        return f"{self.key}[{', '.join(f'{part:g}' for part in value)}]"


class Uniform(Family[Range]):
    """Every value between two ends is equally likely."""

    key = "uniform"
    annotation = Annotated[Range, interval(number)]
    description = "Uniform on [low, high]."

    def parameters(self, value: Range, table: list[float]) -> tuple[float, ...]:
        low, high = value
        return low, high - low

    def inverse_cdf(self, random: Random, uniform: Array, parameters: Sequence[Array], table: Array) -> Array:
        low, span = parameters
        return low + uniform * span


class LogUniform(Family[Range]):
    """Every ratio between two ends is equally likely, so halving is as common as doubling."""

    key = "log_uniform"
    annotation = Annotated[Range, interval(number)]
    description = "Uniform in the logarithm, on [low, high]."

    def check(self, value: Range) -> None:
        if value[0] <= 0:
            hint = "use `uniform` for a range that reaches zero"
            raise Mistake(Code.BAD_VALUE, "log_uniform needs ends above zero", hint)

    def parameters(self, value: Range, table: list[float]) -> tuple[float, ...]:
        low, high = map(math.log, value)
        return low, high - low

    def inverse_cdf(self, random: Random, uniform: Array, parameters: Sequence[Array], table: Array) -> Array:
        low, span = parameters
        return random.xp.exp(low + uniform * span)


class Integers(Family[tuple[int, int]]):
    """Every whole number from one end to the other is equally likely."""

    key = "integers"
    annotation = Annotated[tuple[int, int], interval(whole)]
    description = "Whole numbers; both ends are included."

    def check(self, value: tuple[int, int]) -> None:
        if value[1] - value[0] >= _MOST_INTEGERS:
            raise Mistake(Code.LIMIT, f"the range holds more than {_MOST_INTEGERS:,} whole numbers", "use `uniform`")

    def outcomes(self, value: tuple[int, int]) -> Sequence[float]:
        return range(value[0], value[1] + 1)

    def parameters(self, value: tuple[int, int], table: list[float]) -> tuple[float, ...]:
        low, high = value
        return low, high - low + 1

    def inverse_cdf(self, random: Random, uniform: Array, parameters: Sequence[Array], table: Array) -> Array:
        return _whole_numbers(random, uniform, *parameters)


class Normal(Model):
    """A normal distribution, truncated if it has bounds."""

    mean: Number | None = doc("The mean. Required for `scale` and `set`; otherwise 0.")
    std: Positive = doc("The standard deviation, before truncation.", 1.0)
    bounds: Bounds = doc("Truncate to [low, high].", (-math.inf, math.inf))

    @model_validator(mode="after")
    def _reaches_its_bounds(self) -> Normal:
        low, high = ((end - (self.mean or 0)) / self.std for end in self.bounds)
        if low > _FARTHEST_BOUND or high < -_FARTHEST_BOUND:
            message = f"the bounds lie more than {_FARTHEST_BOUND} standard deviations from the mean"
            raise Mistake(Code.BAD_VALUE, message, "move the mean between them", ("bounds",))
        return self


class TruncatedNormal(Family[Normal]):
    """A normal distribution. Its bounds cut the tails off exactly, and pile nothing up at the ends."""

    key = "normal"
    annotation = Normal
    description = "Normal, with a mean, a std and optional bounds."
    parameter_count = 4

    def range(self, value: Normal) -> Range:
        return value.bounds

    def typical_range(self, value: Normal) -> Range:
        low, high = value.bounds
        centre = min(max(value.mean or 0, low), high)
        reach = _TYPICAL_SIGMAS * value.std
        if not math.isfinite(low):
            low = centre - reach
        if not math.isfinite(high):
            high = centre + reach
        return low, high

    def describe(self, value: Normal) -> str:
        text = f"normal({value.mean or 0:g}, {value.std:g})"
        if "bounds" in value.model_fields_set:
            text += " within [{:g}, {:g}]".format(*value.bounds)
        return text

    def parameters(self, value: Normal, table: list[float]) -> tuple[float, ...]:
        mean = value.mean or 0.0
        # Probabilities are precise near zero and not near one, so an upper tail is drawn as a mirrored lower one.
        std = -value.std if value.bounds[0] > mean else value.std
        first, last = sorted(math.erfc((mean - end) / std / math.sqrt(2)) / 2 for end in value.bounds)
        return first, last - first, mean, std

    def inverse_cdf(self, random: Random, uniform: Array, parameters: Sequence[Array], table: Array) -> Array:
        xp = random.xp
        first, span, mean, std = parameters
        probability = xp.minimum(xp.maximum(first + uniform * span, 1e-30), 1 - 2**-24)
        return mean + std * random.normal_quantile(probability)


class Choice(Family[tuple[float, ...]]):
    """Every entry of a list is equally likely. A plain number in a spec is a choice of one."""

    key = "choice"
    annotation = Annotated[tuple[Number, ...], Filled]
    description = "One of these numbers, each as likely."

    def outcomes(self, value: tuple[float, ...]) -> Sequence[float]:
        return value

    def parameters(self, value: tuple[float, ...], table: list[float]) -> tuple[float, ...]:
        first = len(table)
        table += sorted(value)
        return first, len(value)

    def inverse_cdf(self, random: Random, uniform: Array, parameters: Sequence[Array], table: Array) -> Array:
        return _entries(random, table, _whole_numbers(random, uniform, *parameters))


class Quantiles(Family[tuple[float, ...]]):
    """Any distribution, as the values of its inverse CDF at evenly spaced levels from 0 to 1, joined by lines."""

    key = "quantiles"
    annotation = tuple[Number, ...]
    description = "The values at evenly spaced levels of the CDF, from the lowest to the highest, joined by lines."

    def check(self, value: tuple[float, ...]) -> None:
        if len(value) < 2:
            hint = "give at least the lowest and the highest, or write a plain number"
            raise Mistake(Code.BAD_VALUE, "quantiles need two values or more", hint)
        for index in range(1, len(value)):
            if value[index] < value[index - 1]:
                message = f"quantiles cannot fall, and {value[index]:g} comes after {value[index - 1]:g}"
                raise Mistake(Code.BAD_VALUE, message, "sort them, lowest first", (index,))

    def parameters(self, value: tuple[float, ...], table: list[float]) -> tuple[float, ...]:
        first = len(table)
        table += value
        return first, len(value) - 1

    def inverse_cdf(self, random: Random, uniform: Array, parameters: Sequence[Array], table: Array) -> Array:
        first, intervals = parameters
        left = _whole_numbers(random, uniform, first, intervals)
        low = _entries(random, table, left)
        high = _entries(random, table, left + 1)
        return low + (uniform * intervals - (left - first)) * (high - low)


def _entries(random: Random, table: Array, places: Array) -> Array:
    """Look up places of (lanes, columns) in one table for all the lanes, or in a table for each."""
    xp = random.xp
    if table.ndim == 1:
        return xp.asarray(table)[places.astype("int32")]
    return xp.take_along_axis(table, places.astype("int32"), axis=1)


def _whole_numbers(random: Random, uniform: Array, first: Array, count: Array) -> Array:
    """One of the `count` whole numbers from `first` on. In float32 the product can round up to `count` itself."""
    return first + random.xp.minimum(random.xp.floor(uniform * count), count - 1)


FAMILIES: dict[str, Family[Any]] = {
    family.key: family
    for family in (
        Uniform(),
        LogUniform(),
        Integers(),
        TruncatedNormal(),
        Choice(),
        Quantiles(),
    )
}
"""The table of distributions, by their keys."""

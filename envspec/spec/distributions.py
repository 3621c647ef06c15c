"""The distributions that a spec can draw from.

Each family, such as `uniform`, is one class with its validation, its range, its inverse CDF and its description. The
schema, the static checks and both engines learn of it from `FAMILIES`. Every draw is an inverse CDF applied to a
uniform number, written against the array library that it is given, so this module imports none.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Generic, Optional, TypeVar

from pydantic import AfterValidator, BeforeValidator, create_model, model_validator

from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.fields import Bounds, Filled, Model, Number, Positive, doc, interval, number, whole

if TYPE_CHECKING:
    from envspec.arrays import Random
    from envspec.types import Array

MAX_DELAY = 1000
_FARTHEST_BOUND = 8  # standard deviations
_TYPICAL_SIGMAS = 3
_MOST_INTEGERS = 2**22  # a draw has 23 bits

Range = tuple[float, float]
Value = TypeVar("Value")


class Family(ABC, Generic[Value]):
    """One family of distributions. `Value` is what a spec writes under the family's key, once it is validated.

    Attributes:
        key: The family's key in a spec.
        annotation: The Pydantic type that validates its value.
        description: What the schema and the manual say of it.
        parameter_count: How many numbers `parameters` returns.
    """

    key: ClassVar[str]
    annotation: ClassVar[object]
    description: ClassVar[str]
    parameter_count: ClassVar[int] = 2

    @abstractmethod
    def parameters(self, value: Value, table: list[float]) -> tuple[float, ...]:
        """Work out the numbers that `inverse_cdf` needs. The engines keep them as data, so they can change later.

        Args:
            value: The distribution, which gives more than one value.
            table: Holds the numbers whose count differs from one distribution to the next. This may append to it.

        Returns:
            `parameter_count` numbers.
        """

    @abstractmethod
    def inverse_cdf(self, random: Random, uniform: Array, parameters: Sequence[Array], table: Array) -> Array:
        """Turn uniform numbers into draws. The caller then clips them to the distribution's range.

        Args:
            random: The array library, with its special functions.
            uniform: Numbers in (0, 1), with a row for each lane and a column for each value that is drawn.
            parameters: What `parameters` gave, as arrays with an entry for each column. They are zero in the columns
                of other families, whose results are thrown away.
            table: What `parameters` has appended for all the columns.

        Returns:
            The draws, in the shape of `uniform`.
        """

    def check(self, value: Value) -> None:
        """Refuse a value that `annotation` lets through, and that is still no distribution.

        Args:
            value: What the spec gives.

        Raises:
            Mistake: With the reason.
        """

    def range(self, value: Value) -> Range:
        """Find what a distribution can give.

        Args:
            value: The distribution.

        Returns:
            Its lowest and its highest value, which may be infinite. By default, those of the numbers in `value`.
        """
        assert isinstance(value, tuple)
        return min(value), max(value)

    def typical_range(self, value: Value) -> Range:
        """Find the values at which `envspec check` tries a distribution.

        Args:
            value: The distribution.

        Returns:
            Its range, with a finite stand-in for an open end.
        """
        return self.range(value)

    def outcomes(self, value: Value) -> Sequence[float] | None:
        """List the values of a discrete distribution.

        Args:
            value: The distribution.

        Returns:
            Values that are all equally likely, in which one may stand twice; or None for a continuous distribution.
        """
        return None

    def describe(self, value: Value) -> str:
        """Put a distribution into words.

        Args:
            value: The distribution.

        Returns:
            A short text for `show` and for messages, such as "uniform[0, 1]".
        """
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
        return low if math.isfinite(low) else centre - reach, high if math.isfinite(high) else centre + reach

    def describe(self, value: Normal) -> str:
        within = " within [{:g}, {:g}]".format(*value.bounds) if "bounds" in value.model_fields_set else ""
        return f"normal({value.mean or 0:g}, {value.std:g}){within}"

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
        return random.xp.asarray(table)[_whole_numbers(random, uniform, *parameters).astype("int32")]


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
        values = random.xp.asarray(table)
        left = _whole_numbers(random, uniform, first, intervals)
        low = values[left.astype("int32")]
        high = values[left.astype("int32") + 1]
        return low + (uniform * intervals - (left - first)) * (high - low)


def _whole_numbers(random: Random, uniform: Array, first: Array, count: Array) -> Array:
    """One of the `count` whole numbers from `first` on. In float32 the product can round up to `count` itself."""
    return first + random.xp.minimum(random.xp.floor(uniform * count), count - 1)


FAMILIES: dict[str, Family[Any]] = {
    family.key: family for family in (Uniform(), LogUniform(), Integers(), TruncatedNormal(), Choice(), Quantiles())
}
"""The table of distributions, by their keys."""

if TYPE_CHECKING:
    _FamilyKeys = Model
else:
    _FamilyKeys = create_model(
        "_FamilyKeys",
        __base__=Model,
        **{key: (Optional[family.annotation], doc(family.description)) for key, family in FAMILIES.items()},  # noqa: UP045
    )


class Distribution(_FamilyKeys):
    """Exactly one of these keys. A plain number is a constant."""

    @model_validator(mode="after")
    def _is_of_one_family(self) -> Distribution:
        self.require_one_of(*FAMILIES)
        try:
            self.family.check(self.value)
        except Mistake as mistake:
            raise mistake.at(self.family.key, *mistake.path) from None
        return self

    @classmethod
    def of(cls, family: type[Family[Value]], value: Value) -> Distribution:
        """Make a distribution that no spec has written.

        Args:
            family: Its family.
            value: A valid value for that family.

        Returns:
            The distribution.
        """
        return cls.model_construct(None, **{family.key: value})

    @classmethod
    def constant(cls, value: float) -> Distribution:
        """Make the distribution of a plain number.

        Args:
            value: The number.

        Returns:
            A distribution that always gives it.
        """
        return cls.of(Choice, (value,))

    @property
    def family(self) -> Family[Any]:
        """The one family whose key is given."""
        return next(family for key, family in FAMILIES.items() if getattr(self, key) is not None)

    @property
    def value(self) -> object:
        """What is given under the family's key."""
        return getattr(self, self.family.key)

    @property
    def range(self) -> Range:
        """The lowest and the highest value that it can give."""
        return self.family.range(self.value)

    @property
    def typical_range(self) -> Range:
        """Its range, with a finite stand-in for an open end."""
        return self.family.typical_range(self.value)

    @property
    def outcomes(self) -> Sequence[float] | None:
        """Its equally likely values, or None if it is continuous."""
        return self.family.outcomes(self.value)

    @property
    def size(self) -> float:
        """How many different values it can give."""
        low, high = self.range
        outcomes = self.outcomes
        if outcomes is None:
            return 1 if low == high else math.inf
        return len(outcomes if isinstance(outcomes, range) else set(outcomes))

    @property
    def is_whole(self) -> bool:
        """Whether it is discrete, and gives only whole numbers."""
        outcomes = self.outcomes
        return outcomes is not None and (isinstance(outcomes, range) or all(value == int(value) for value in outcomes))

    @property
    def plain_number(self) -> float | None:
        """The number, if the spec wrote a plain one in the place of a distribution."""
        outcomes = self.outcomes if isinstance(self.family, Choice) else None
        return outcomes[0] if outcomes and len(outcomes) == 1 else None

    def overlaps(self, other: Range) -> bool:
        """Compare the distribution's range with another.

        Args:
            other: The other range.

        Returns:
            Whether the two have a value in common.
        """
        return overlap(self.range, other)

    def __str__(self) -> str:
        return f"{self.range[0]:g}" if self.size == 1 else self.family.describe(self.value)


def overlap(first: Range, second: Range) -> bool:
    """Compare two ranges, whose ends are included.

    Args:
        first: One range.
        second: The other.

    Returns:
        Whether they have a value in common.
    """
    return first[0] <= second[1] and second[0] <= first[1]


def _from_shorthand(value: object) -> object:
    if isinstance(value, list):
        pair = value if len(value) == 2 and all(isinstance(end, int | float) for end in value) else "[low, high]"
        hint = f"write {{uniform: {pair}}} for a range, or {{choice: [...]}} for some values"
        raise Mistake(Code.WRONG_TYPE, "a bare list is not a distribution", hint)
    return value if isinstance(value, dict) else {Choice.key: [number(value)]}


def _require_mean(distribution: Distribution) -> Distribution:
    if isinstance(distribution.value, Normal) and distribution.value.mean is None:
        hint = "add it: 1 leaves a scaled value as it is"
        raise Mistake(Code.MISSING_KEY, "`mean` is required for `scale` and `set`", hint, ("normal",))
    return distribution


def _counts_steps(least: int, most: int) -> AfterValidator:
    def validate(distribution: Distribution) -> Distribution:
        if not distribution.is_whole:
            raise Mistake(Code.BAD_VALUE, "this counts whole steps", "write a whole number, or {integers: [low, high]}")
        low, high = distribution.range
        if low < least or high > most:
            raise Mistake(Code.BAD_VALUE, f"{distribution} is out of range", f"stay within [{least}, {most:,}]")
        return distribution

    return AfterValidator(validate)


Draw = Annotated[Distribution, BeforeValidator(_from_shorthand, json_schema_input_type=float | Distribution)]
"""The type of a key that takes a distribution or a plain number."""
CentredDraw = Annotated[Draw, AfterValidator(_require_mean)]
"""A `Draw` for which zero is no natural centre, so that a normal must state its mean."""
Delay = Annotated[Draw, _counts_steps(0, MAX_DELAY)]
"""A `Draw` of a lag in whole steps."""
Wait = Annotated[Draw, _counts_steps(1, 2**24)]
"""A `Draw` of a time of at least one whole step."""

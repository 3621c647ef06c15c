"""Distributions as a spec writes them, and the ranges that they can reach."""

from __future__ import annotations

import math
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, model_validator

from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.fields import Bounds, Filled, Model, Number, Positive, doc, interval, number, whole

KINDS = ("uniform", "log_uniform", "integers", "normal", "choice")
MAX_DELAY = 1000
_FARTHEST_BOUND = 8  # standard deviations
_MOST_INTEGERS = 2**22  # a draw has 23 bits

Range = tuple[float, float]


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


class Distribution(Model):
    """Exactly one of these keys. A plain number is a constant."""

    uniform: Annotated[Range, interval(number)] | None = doc("Uniform on [low, high].")
    log_uniform: Annotated[Range, interval(number)] | None = doc("Uniform in the logarithm, on [low, high].")
    integers: Annotated[tuple[int, int], interval(whole)] | None = doc("Whole numbers; both ends are included.")
    normal: Normal | None = doc("Normal, with a mean, a std and optional bounds.")
    choice: Annotated[tuple[Number, ...], Filled] | None = doc("One of these numbers, each as likely.")

    @model_validator(mode="after")
    def _is_one_kind(self) -> Distribution:
        self.require_one_of(*KINDS)
        if self.log_uniform and self.log_uniform[0] <= 0:
            hint = "use `uniform` for a range that reaches zero"
            raise Mistake(Code.BAD_VALUE, "log_uniform needs ends above zero", hint, ("log_uniform",))
        if self.integers and self.integers[1] - self.integers[0] >= _MOST_INTEGERS:
            message = f"the range holds more than {_MOST_INTEGERS:,} whole numbers"
            raise Mistake(Code.LIMIT, message, "use `uniform`", ("integers",))
        return self

    @classmethod
    def constant(cls, value: float) -> Distribution:
        return cls.model_construct(choice=(value,))

    @property
    def range(self) -> Range:
        values = self.normal.bounds if self.normal else self.uniform or self.log_uniform or self.integers or self.choice
        assert values
        return min(values), max(values)

    @property
    def size(self) -> float:
        """How many different values it can give."""
        low, high = self.range
        if self.choice:
            return len(set(self.choice))
        return high - low + 1 if self.integers or low == high else math.inf

    def __str__(self) -> str:
        if self.size == 1:
            return f"{self.range[0]:g}"
        if normal := self.normal:
            within = " within [{:g}, {:g}]".format(*normal.bounds) if "bounds" in normal.model_fields_set else ""
            return f"normal({normal.mean or 0:g}, {normal.std:g}){within}"
        (kind,) = self.given(*KINDS)
        return f"{kind}[{', '.join(f'{value:g}' for value in getattr(self, kind))}]"


def overlap(first: Range, second: Range) -> bool:
    return first[0] <= second[1] and second[0] <= first[1]


def _from_shorthand(value: Any) -> Any:
    if isinstance(value, list):
        pair = value if len(value) == 2 and all(isinstance(end, int | float) for end in value) else "[low, high]"
        hint = f"write {{uniform: {pair}}} for a range, or {{choice: [...]}} for some values"
        raise Mistake(Code.WRONG_TYPE, "a bare list is not a distribution", hint)
    return value if isinstance(value, dict) else {"choice": [number(value)]}


def _centred(distribution: Distribution) -> Distribution:
    if distribution.normal and distribution.normal.mean is None:
        hint = "add it: 1 leaves a scaled value as it is"
        raise Mistake(Code.MISSING_KEY, "`mean` is required for `scale` and `set`", hint, ("normal",))
    return distribution


def _steps(least: int, most: int) -> AfterValidator:
    def validate(distribution: Distribution) -> Distribution:
        values = distribution.integers or distribution.choice
        if not values or any(value != int(value) for value in values):
            raise Mistake(Code.BAD_VALUE, "this counts whole steps", "write a whole number, or {integers: [low, high]}")
        if min(values) < least or max(values) > most:
            raise Mistake(Code.BAD_VALUE, f"{distribution} is out of range", f"stay within [{least}, {most:,}]")
        return distribution

    return AfterValidator(validate)


Draw = Annotated[Distribution, BeforeValidator(_from_shorthand, json_schema_input_type=float | Distribution)]
CentredDraw = Annotated[Draw, AfterValidator(_centred)]
Delay = Annotated[Draw, _steps(0, MAX_DELAY)]
Wait = Annotated[Draw, _steps(1, 2**24)]

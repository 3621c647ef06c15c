"""A distribution as a spec writes it, and the types of the keys that take one. `families.py` has the mathematics."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Optional, Self

from pydantic import AfterValidator, BeforeValidator, create_model, model_validator

from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.families import FAMILIES, Choice, Family, LogUniform, Normal, Range, Value
from envspec.spec.fields import Model, doc, number

MAX_DELAY = 1000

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
    def _is_of_one_family(self) -> Self:
        self.require_one_of(*FAMILIES)
        try:
            self.family.check(self.value)
        except Mistake as mistake:
            raise mistake.at(self.family.key, *mistake.path) from None
        return self

    @classmethod
    def of(cls, family: type[Family[Value]], value: Value) -> Self:
        """Make a distribution that no spec has written, from a value that is valid for its family."""
        return cls.model_construct(None, **{family.key: value})

    @classmethod
    def constant(cls, value: float) -> Self:
        """Make the distribution of a plain number."""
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

    def at_share(self, share: Any) -> Any:
        """Go a share of the way along its `typical_range`, or an array of them: by ratios if it is log_uniform."""
        low, high = self.typical_range
        if isinstance(self.family, LogUniform):
            return low * (high / low) ** share
        return low + (high - low) * share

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

    def __str__(self) -> str:
        return f"{self.range[0]:g}" if self.size == 1 else self.family.describe(self.value)


def overlap(first: Range, second: Range) -> bool:
    """Whether two ranges, whose ends are included, have a value in common."""
    return first[0] <= second[1] and second[0] <= first[1]


def _from_shorthand(value: object) -> object:
    if isinstance(value, list):
        is_pair = len(value) == 2 and all(isinstance(end, int | float) for end in value)
        pair = value if is_pair else "[low, high]"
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

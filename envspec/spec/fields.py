"""The building blocks of the spec's models: the base class, and the types of single values.

Each type accepts its shorthands in a function of its own, so that a mistake gets one clear message, and not one for
each member of a union.
"""

import keyword
import math
import re
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, model_validator

from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.scalars import FLAG_WORDS, resolve

DECIMAL_POINT = "write decimals with a point: 0.5, not 0,5"
IMPORT_PATH = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)*:[^\W\d]\w*(\.[^\W\d]\w*)*")
_LARGEST = 1e30  # well inside float32

Item = TypeVar("Item")


class Model(BaseModel):
    """The base of every mapping in a spec. It is frozen, and refuses keys that it does not know."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _null_means_default(cls, data: object) -> object:
        if not isinstance(data, dict) or None not in data.values():
            return data
        never_null = {field.alias or name for name, field in cls.model_fields.items() if field.default is not None}
        return {key: value for key, value in data.items() if value is not None or key not in never_null}

    def given(self, *names: str) -> list[str]:
        """List those of some fields that are neither left out nor null."""
        return [name for name in names if getattr(self, name) is not None]

    def is_null(self, name: str) -> bool:
        """Whether the spec writes the key with the value null, as a variant does to turn it off."""
        return name in self.model_fields_set and getattr(self, name) is None

    def require_one_of(self, *names: str) -> None:
        """Raise a `Mistake` unless exactly one of some fields has a value."""
        given = self.given(*names)
        choices = ", ".join(names)
        if not given:
            raise Mistake(Code.MISSING_KEY, f"one of {choices} is missing", "add exactly one of them", on_key=True)
        if len(given) > 1:
            hint = f"keep one of {choices}; `{given[0]}: null` removes an inherited one"
            raise Mistake(Code.CONFLICT, f"{' and '.join(given)} exclude each other", hint, (given[-1],), on_key=True)


def doc(description: str, default: object = None, *, alias: str | None = None, le: float | None = None) -> Any:
    """Declare a key, with what the schema and the manual say of it. A default of `...` makes it required.

    `alias` is the key as a spec writes it, if that is a keyword of Python's. `le` is its largest value.
    """
    return Field(default, description=description, alias=alias, le=le)


def section(description: str, model: type[Model]) -> Any:
    """Declare a key whose value is a mapping. If it is left out, all of the model's defaults apply."""
    # A factory, because pydantic before 2.14 cannot put a default of a model that is not yet built into a schema.
    return Field(default_factory=model.model_construct, description=description)


def dump(model: Model) -> dict[str, Any]:
    """Turn a validated mapping back into plain data: the keys that the spec gave, sorted, with shorthands in full."""
    fields = type(model).model_fields
    return {fields[name].alias or name: _plain(getattr(model, name)) for name in sorted(model.model_fields_set)}


def _plain(value: object) -> object:
    if isinstance(value, Model):
        return dump(value)
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, tuple | list) else value


def shown(value: object) -> str:
    """Put a value of a spec into a few words for a message, in YAML's terms."""
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    if value is None or isinstance(value, bool):
        return {None: "nothing", True: "true", False: "false"}[value]
    return repr(value)[:60]


def bound(value: object) -> float:
    """Read an end of a range, which may be infinite. Like every number, it may be in quotes."""
    parsed = resolve(value.strip()) if isinstance(value, str) else value
    if isinstance(parsed, bool) or not isinstance(parsed, int | float):
        has_comma = isinstance(value, str) and re.fullmatch(r"[-+]?\d+,\d+", value)
        hint = DECIMAL_POINT if has_comma else "write a number, such as 0.5 or 1e-3"
        raise Mistake(Code.WRONG_TYPE, f"expected a number, found {shown(value)}", hint)
    if math.isnan(parsed):
        raise Mistake(Code.BAD_VALUE, "NaN is not allowed", "write a number")
    return float(parsed)


def number(value: object) -> float:
    """Read a number that is finite in float32."""
    result = bound(value)
    if abs(result) > _LARGEST:
        raise Mistake(Code.BAD_VALUE, f"{result:g} is too large", f"write a finite number, at most {_LARGEST:g}")
    return result


def whole(value: object) -> int:
    """Read a whole number that fits int32, such as 3 or 1e3."""
    result = number(value)
    if not result.is_integer() or abs(result) >= 2**31:
        raise Mistake(Code.BAD_VALUE, f"expected a whole number below 2^31, found {result:g}", "write one such as 3")
    return int(result)


def flag(value: object) -> bool:
    """Read a boolean, or a word such as yes or off."""
    if not isinstance(value, bool | str) or str(value).lower() not in FLAG_WORDS:
        raise Mistake(Code.WRONG_TYPE, f"expected a flag, found {shown(value)}", "write true or false")
    return FLAG_WORDS[str(value).lower()]


def switch(value: object) -> object:
    """Read a key that takes options or a flag. True gives an empty mapping, for all the defaults, and false None."""
    if value is None or isinstance(value, dict):
        return value
    return {} if flag(value) else None


def each(read: Callable[[object], Item], values: list[object]) -> tuple[Item, ...]:
    """Read the entries of a list. The first `Mistake` is raised at its entry's index."""
    results = []
    for index, value in enumerate(values):
        try:
            results.append(read(value))
        except Mistake as mistake:
            raise mistake.at(index) from None
    return tuple(results)


def read_interval(read_end: Callable[[object], float], value: object) -> tuple[float, float]:
    """Read a range that is written as [low, high]."""
    if not isinstance(value, list) or len(value) != 2:
        count = f"{len(value)} values" if isinstance(value, list) else shown(value)
        may_have_commas = isinstance(value, list) and len(value) in (3, 4)
        hint = f"write [low, high], and {DECIMAL_POINT}" if may_have_commas else "write [low, high]"
        raise Mistake(Code.WRONG_TYPE, f"expected two numbers, found {count}", hint)

    low, high = each(read_end, value)
    if low > high:
        raise Mistake(Code.BAD_VALUE, f"the low end {low:g} is above the high end", f"write [{high:g}, {low:g}]")
    if low == math.inf or high == -math.inf:
        raise Mistake(Code.BAD_VALUE, "no number lies between these ends", "make one of them finite")
    return low, high


def interval(read_end: Callable[[object], float]) -> PlainValidator:
    """Make the validator of a key that takes [low, high], for use in `Annotated`."""
    return PlainValidator(lambda value: read_interval(read_end, value), json_schema_input_type=tuple[float, float])


def _name(value: str) -> str:
    if not value.strip() or not value.isprintable() or len(value) > 200:
        raise Mistake(Code.BAD_VALUE, "a name is 1 to 200 printable characters", "rename it", on_key=True)
    return value


def _identifier(value: str) -> str:
    if not value.isidentifier() or keyword.iskeyword(value) or len(value) > 200:
        hint = "use up to 200 letters, digits and _, start with a letter, and avoid Python's keywords"
        raise Mistake(Code.BAD_VALUE, f"an expression could not name {shown(value)}", hint, on_key=True)
    return value


def _import_path(value: str) -> str:
    if not IMPORT_PATH.fullmatch(value):
        raise Mistake(Code.BAD_VALUE, f"{shown(value)} names no callable", 'write "package.module:name"')
    return value


def _selector(value: object) -> str | int:
    if (isinstance(value, str) and value) or (type(value) is int and value >= 0):
        return value
    message = f"expected a name, a glob or an index, found {shown(value)}"
    raise Mistake(Code.WRONG_TYPE, message, "quote it if it is a name")


def _selectors(value: object) -> tuple[str | int, ...]:
    selectors = each(_selector, value) if isinstance(value, list) else (_selector(value),)
    if len(set(selectors)) < len(selectors):
        raise Mistake(Code.CONFLICT, "an entry of this list is repeated", "name each once")
    return selectors


def _filled(values: tuple[object, ...]) -> tuple[object, ...]:
    if not values:
        raise Mistake(Code.BAD_VALUE, "the list is empty", "add an entry, or remove the key")
    return values


Filled = AfterValidator(_filled)
AsNumber = BeforeValidator(number)
AsWhole = BeforeValidator(whole)
Number = Annotated[float, AsNumber]
Whole = Annotated[int, AsWhole]
Count = Annotated[int, Field(ge=1), AsWhole]
Positive = Annotated[float, Field(gt=0), AsNumber]
Fraction = Annotated[float, Field(ge=0, le=1), AsNumber]
Flag = Annotated[bool, BeforeValidator(flag)]
Bounds = Annotated[tuple[float, float], interval(bound)]
Name = Annotated[str, AfterValidator(_name)]
Identifier = Annotated[str, AfterValidator(_identifier)]
ImportPath = Annotated[str, AfterValidator(_import_path)]
Selectors = Annotated[
    tuple[str | int, ...], PlainValidator(_selectors, json_schema_input_type=str | int | list[str | int])
]
Selection = Annotated[Selectors, Filled]

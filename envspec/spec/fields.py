"""The building blocks of the models. Each accepts its shorthands by hand, so an error is never a list of unions."""

import math
import re
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, model_validator

from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.scalars import FLAG_WORDS, resolve

DECIMAL_POINT = "write decimals with a point: 0.5, not 0,5"
IMPORT_PATH = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)*:[^\W\d]\w*(\.[^\W\d]\w*)*")
_LARGEST = 1e30  # well inside float32


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _null_means_default(cls, data: Any) -> Any:
        if not isinstance(data, dict) or None not in data.values():
            return data
        never_null = {field.alias or name for name, field in cls.model_fields.items() if field.default is not None}
        return {key: value for key, value in data.items() if value is not None or key not in never_null}

    def given(self, *names: str) -> list[str]:
        return [name for name in names if getattr(self, name) is not None]

    def require_one_of(self, *names: str) -> None:
        given, choices = self.given(*names), ", ".join(names)
        if not given:
            raise Mistake(Code.MISSING_KEY, f"one of {choices} is missing", "add exactly one of them", on_key=True)
        if len(given) > 1:
            hint = f"keep one of {choices}; `{given[0]}: null` removes an inherited one"
            raise Mistake(Code.CONFLICT, f"{' and '.join(given)} exclude each other", hint, (given[-1],), on_key=True)


def doc(description: str, default: Any = None, **options: Any) -> Any:
    return Field(default, description=description, **options)


def section(description: str, model: type[Model]) -> Any:
    """The field of a section that may be left out, and then has all the defaults of `model`."""
    # A factory, because pydantic before 2.14 cannot put a default of a model that is not yet built into a schema.
    return Field(default_factory=model.model_construct, description=description)


def dump(value: Any) -> Any:
    """Validated values as plain data, with the keys that were given, in one spelling."""
    if isinstance(value, Model):
        fields = type(value).model_fields
        return {fields[name].alias or name: dump(getattr(value, name)) for name in sorted(value.model_fields_set)}
    if isinstance(value, dict):
        return {key: dump(item) for key, item in value.items()}
    return [dump(item) for item in value] if isinstance(value, tuple | list) else value


def shown(value: Any) -> str:
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    if value is None or isinstance(value, bool):
        return {None: "nothing", True: "true", False: "false"}[value]
    return repr(value)[:60]


def bound(value: Any) -> float:
    number = resolve(value.strip()) if isinstance(value, str) else value
    if isinstance(number, bool) or not isinstance(number, int | float):
        comma = isinstance(value, str) and re.fullmatch(r"[-+]?\d+,\d+", value)
        hint = DECIMAL_POINT if comma else "write a number, such as 0.5 or 1e-3"
        raise Mistake(Code.WRONG_TYPE, f"expected a number, found {shown(value)}", hint)
    if math.isnan(number):
        raise Mistake(Code.BAD_VALUE, "NaN is not allowed", "write a number")
    return float(number)


def number(value: Any) -> float:
    if abs(result := bound(value)) > _LARGEST:
        raise Mistake(Code.BAD_VALUE, f"{result:g} is too large", f"write a finite number, at most {_LARGEST:g}")
    return result


def whole(value: Any) -> int:
    if not (result := number(value)).is_integer() or abs(result) >= 2**31:
        raise Mistake(Code.BAD_VALUE, f"expected a whole number below 2^31, found {result:g}", "write one such as 3")
    return int(result)


def flag(value: Any) -> bool:
    if not isinstance(value, bool | str) or str(value).lower() not in FLAG_WORDS:
        raise Mistake(Code.WRONG_TYPE, f"expected a flag, found {shown(value)}", "write true or false")
    return FLAG_WORDS[str(value).lower()]


def each(check: Callable[[Any], Any], values: list[Any]) -> tuple[Any, ...]:
    results = []
    for index, value in enumerate(values):
        try:
            results.append(check(value))
        except Mistake as mistake:
            raise mistake.at(index) from None
    return tuple(results)


def numbers(value: Any) -> float | tuple[float, ...]:
    return each(number, value) if isinstance(value, list) else number(value)


def interval(check: Callable[[Any], Any]) -> PlainValidator:
    def validate(value: Any) -> tuple[Any, ...]:
        if not isinstance(value, list) or len(value) != 2:
            count = f"{len(value)} values" if isinstance(value, list) else shown(value)
            comma = isinstance(value, list) and len(value) in (3, 4)
            hint = "write [low, high]" + (f", and {DECIMAL_POINT}" if comma else "")
            raise Mistake(Code.WRONG_TYPE, f"expected two numbers, found {count}", hint)
        low, high = each(check, value)
        if low > high:
            raise Mistake(Code.BAD_VALUE, f"the low end {low:g} is above the high end", f"write [{high:g}, {low:g}]")
        if low == math.inf or high == -math.inf:
            raise Mistake(Code.BAD_VALUE, "no number lies between these ends", "make one of them finite")
        return low, high

    return PlainValidator(validate, json_schema_input_type=tuple[float, float])


def _name(value: str) -> str:
    if not value.strip() or not value.isprintable() or len(value) > 200:
        raise Mistake(Code.BAD_VALUE, "a name is 1 to 200 printable characters", "rename it", on_key=True)
    return value


def _import_path(value: str) -> str:
    if not IMPORT_PATH.fullmatch(value):
        raise Mistake(Code.BAD_VALUE, f"{shown(value)} names no callable", 'write "package.module:name"')
    return value


def _selector(value: Any) -> str | int:
    if (isinstance(value, str) and value) or (type(value) is int and value >= 0):
        return value
    raise Mistake(
        Code.WRONG_TYPE, f"expected a name, a glob or an index, found {shown(value)}", "quote it if it is a name"
    )


def _selectors(value: Any) -> tuple[str | int, ...]:
    selectors = each(_selector, value) if isinstance(value, list) else (_selector(value),)
    if len(set(selectors)) < len(selectors):
        raise Mistake(Code.CONFLICT, "an entry of this list is repeated", "name each once")
    return selectors


def _filled(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if not values:
        raise Mistake(Code.BAD_VALUE, "the list is empty", "add an entry, or remove the key")
    return values


Filled = AfterValidator(_filled)
AsNumber, AsWhole = BeforeValidator(number), BeforeValidator(whole)
Number = Annotated[float, AsNumber]
Whole = Annotated[int, AsWhole]
Count = Annotated[int, Field(ge=1), AsWhole]
Positive = Annotated[float, Field(gt=0), AsNumber]
Fraction = Annotated[float, Field(ge=0, le=1), AsNumber]
Flag = Annotated[bool, BeforeValidator(flag)]
Numbers = Annotated[float | tuple[float, ...], PlainValidator(numbers, json_schema_input_type=float | list[float])]
Bounds = Annotated[tuple[float, float], interval(bound)]
Name = Annotated[str, AfterValidator(_name)]
ImportPath = Annotated[str, AfterValidator(_import_path)]
Selectors = Annotated[
    tuple[str | int, ...], PlainValidator(_selectors, json_schema_input_type=str | int | list[str | int])
]
Selection = Annotated[Selectors, Filled]

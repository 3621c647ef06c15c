"""The keys that stand beside a `from`, in an observation term and in a signal."""

import json
from typing import TYPE_CHECKING, Annotated

from pydantic import create_model

from envspec.sources.references import SignalSource, parse
from envspec.sources.table import SOURCES, ContactKeys, Over, SourceType
from envspec.spec.calibration import Offset, Scale
from envspec.spec.fields import Model, Selection, doc, dump
from envspec.spec.grid import GridKeys


class _CommonKeys(Model):
    source: Annotated[str, SignalSource] = doc("Where the values come from, as for a term.", ..., alias="from")
    select: Selection | None = doc("For a source in MuJoCo, such as `joint.position`: which elements, in this order.")
    over: Over | None = doc("On the kind mujoco: how the physics steps of a policy step combine.")
    offset: Offset = doc("Subtracted: as `scale`, or {keyframe: NAME}.", 0.0)
    scale: Scale = doc("Multiplies: a number, a list, or a mapping from names or globs to numbers.", 1.0)


_OWN_MODELS = list(dict.fromkeys(row.keys for row in SOURCES.values() if row.keys))

OWN_KEYS = {
    key: [name for name, row in SOURCES.items() if row.keys and key in row.keys.model_fields]
    for model in _OWN_MODELS
    for key in model.model_fields
}
"""The keys that only some sources take, each with those sources."""

if TYPE_CHECKING:

    class SourceKeys(ContactKeys, GridKeys, _CommonKeys): ...

else:
    SourceKeys = create_model("SourceKeys", __base__=(*_OWN_MODELS, _CommonKeys), __module__=__name__)


def given_keys(keys: SourceKeys) -> set[str]:
    """Find the keys to which the spec gives a value."""
    return set(keys.given(*keys.model_fields_set))


def row_of(keys: SourceKeys) -> SourceType | None:
    """Find the source's row in the table, if it is a built-in one."""
    return SOURCES.get(parse(keys.source).form)


def element_types(keys: SourceKeys) -> str | tuple[str, ...]:
    """Say what a built-in source's `select` chooses from."""
    return keys.element or SOURCES[parse(keys.source).form].elements


def over_of(keys: SourceKeys) -> str:
    """Say how the source's physics steps combine."""
    return str(keys.over) if "over" in given_keys(keys) else _usual_over(keys)


def name_with_keys(keys: SourceKeys) -> str:
    """Spell a source as a layout has it, such as `joint.torque{over: max}`. Only a key that is set shows."""
    own = sorted(given_keys(keys) & OWN_KEYS.keys())
    parts = [f"{key}: {json.dumps(dump(keys)[key], sort_keys=True)}" for key in own]
    if over_of(keys) != _usual_over(keys):
        parts.append(f"over: {over_of(keys)}")
    name = parse(keys.source).name
    return f"{name}{{{', '.join(parts)}}}" if parts else name


def _usual_over(keys: SourceKeys) -> str:
    row = row_of(keys)
    return row.over if row else "last"

"""The JSON Schema, for editors. It describes one file, which may hold only a part of a spec."""

import json
from typing import Any

from envspec.sections.randomize.targets import OPEN_TARGET, TARGETS
from envspec.sections.table import VERSION, Spec

# These are replaced whole when files merge, so they are complete wherever they are written.
_NEVER_PARTIAL = ("Term", "Wrapper", "Keyframe")


def schema_text() -> str:
    """Return the schema as JSON, made from the models."""
    schema = Spec.model_json_schema()
    definitions = schema["$defs"]
    definitions["Randomization"]["properties"]["target"]["anyOf"][:1] = [
        {"enum": list(TARGETS)},
        {"type": "string", "pattern": f"^({OPEN_TARGET.pattern})$"},
    ]
    definitions["Distribution"] |= {"minProperties": 1, "maxProperties": 1}
    schema["properties"]["version"]["const"] = VERSION
    schema |= {"if": {"required": ["extends"]}, "else": {"required": schema["required"]}}
    for name, model in [("Spec", schema), *definitions.items()]:
        if name not in _NEVER_PARTIAL:
            model.pop("required", None)
        model["properties"] = {key: _for_editors(field) for key, field in model["properties"].items()}
    return json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema, indent=2) + "\n"


def _for_editors(field: dict[str, Any]) -> dict[str, Any]:
    """Every key, and every entry of a named section, may be null: that is how a file removes what it inherits."""
    notes = {"description": field.pop("description")}
    if isinstance(default := field.pop("default", None), bool | int | float | str):
        notes["default"] = default
    field.pop("title", None)
    if isinstance(entry := field.get("additionalProperties"), dict):
        field["additionalProperties"] = _or_null(entry)
    return notes | _or_null(field)


def _or_null(schema: dict[str, Any]) -> dict[str, Any]:
    options = schema.get("anyOf", [schema])
    return {"anyOf": [option for option in options if option != {"type": "null"}] + [{"type": "null"}]}

"""The JSON Schema, for editors. It describes one file, which may hold only a part of a spec."""

import json
from typing import Any

from envspec.sections.randomize.targets import OPEN_TARGET, TARGETS
from envspec.sections.table import VERSION, Spec
from envspec.spec.nodes import INHERITED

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

    # A file with a name and no parent is a whole spec. Any other may be a fragment.
    schema["if"] = {"required": ["name"], "not": {"required": ["extends"]}}
    schema["then"] = {"required": schema["required"]}

    named = [{"$ref": f"#/$defs/{name}"} for name, model in definitions.items() if "name" in model["properties"]]
    for name, model in [("Spec", schema), *definitions.items()]:
        if name not in _NEVER_PARTIAL:
            model.pop("required", None)
        for key, field in model["properties"].items():
            if field.get("items") in named:
                field["items"] = {"anyOf": [field["items"], {"const": INHERITED}]}
            model["properties"][key] = _for_editors(field)
    return json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema, indent=2) + "\n"


def _for_editors(field: dict[str, Any]) -> dict[str, Any]:
    """Every key, and every entry of a named section, may be null: that is how a file removes what it inherits."""
    notes = {"description": field.pop("description")}
    default = field.pop("default", None)
    if isinstance(default, bool | int | float | str):
        notes["default"] = default
    field.pop("title", None)
    entry = field.get("additionalProperties")
    if isinstance(entry, dict):
        field["additionalProperties"] = _or_null(entry)
    return notes | _or_null(field)


def _or_null(schema: dict[str, Any]) -> dict[str, Any]:
    options = schema.get("anyOf", [schema])
    return {"anyOf": [option for option in options if option != {"type": "null"}] + [{"type": "null"}]}

"""The parts of the docs that are made from the code. Run this file to bring them up to date."""

import contextlib
import json
import re
import tempfile
import warnings
from pathlib import Path

from envspec.compiler.program import Program
from envspec.expressions.operators import FUNCTIONS, Operator
from envspec.frontend import document
from envspec.frontend.schema import schema_text
from envspec.physics.backends import BACKENDS, has_field
from envspec.sections.randomize.targets import TARGETS
from envspec.sources.data_arrays import ACTED, CURRENT, STATE, has_array
from envspec.sources.table import SOURCES
from envspec.spec.diagnostics import Code, SpecError

ROOT = Path(__file__).parents[2]
HOPPER = "version: 1\nname: x\nenv: {kind: gymnasium, id: Hopper-v5}\n"
MASS = HOPPER + "randomize: {m: {target: body.mass, scale: {uniform: [1, 2]}}}\n"
WHEEL = """<robot name="wheel"><link name="stand"/>
  <link name="wheel"/>
  <joint name="axle" type="continuous"><parent link="stand"/><child link="wheel"/></joint>
</robot>"""

# For each code: what it means, and a spec that shows it.
CODES = {
    Code.UNREADABLE: ("A file is missing, or is not UTF-8 or UTF-16 text.", "extends: bsae.yaml"),
    Code.SYNTAX: ("The file is not YAML, or uses a tag.", HOPPER + "metrics: {x: {from: obs[0]}}"),
    Code.LIMIT: ("A limit on size, depth or variants is passed.", HOPPER + "actions: {noise: {integers: [0, 1e8]}}"),
    Code.REPEATED_KEY: ("A mapping has a key twice.", HOPPER + "name: y"),
    Code.CYCLE: ("Files, variants or groups depend on each other.", HOPPER + "eval: {a: {extends: a}}"),
    Code.VERSION: ("The language's version is unknown.", HOPPER.replace("version: 1", "version: 2")),
    Code.UNKNOWN_KEY: ("A key is misspelt or misplaced.", HOPPER + "episode: {lenght: 500}"),
    Code.MISSING_KEY: ("A required key is absent.", HOPPER + "pushes: {shove: {select: torso, force: 5}}"),
    Code.WRONG_TYPE: ("A value has the wrong form.", HOPPER + "actions: {noise: [-0.1, 0.1]}"),
    Code.BAD_VALUE: ("A value is out of range.", HOPPER + "actions: {clip: [1, -1]}"),
    Code.CONFLICT: ("Two keys cannot go together.", HOPPER + "randomize: {m: {target: body.mass, scale: 2, add: 1}}"),
    Code.UNKNOWN_NAME: (
        "A name matches nothing.",
        HOPPER + "randomize: {m: {target: body.mass, select: toros, add: 1}}",
    ),
    Code.VARIANT_CHANGE: ("A variant changes more than values.", MASS + "eval: {v: {randomize: {m: {add: 1}}}}"),
    Code.NOT_HELD_OUT: (
        "A `held_out` claim is false.",
        MASS + "eval: {v: {held_out: true, randomize: {m: {scale: 2}}}}",
    ),
    Code.IMPOSSIBLE_RANGE: (
        "A range reaches an impossible value.",
        HOPPER + "randomize: {m: {target: body.mass, add: -3}}",
    ),
    Code.TOO_FEW_TASKS: (
        "The terms cannot make enough different tasks.",
        HOPPER
        + "randomize: {g: {target: world.gravity, axes: z, set: {choice: [-9, -10]}, per: task}}\ntasks: {train: 4, test: 2}",
    ),
    Code.ENV_FAILED: (
        "The env, a wrapper or a function raised, or returned no env.",
        HOPPER + "wrappers: [{factory: 'builtins:str'}]",
    ),
    Code.WRONG_SHAPE: ("An index or a list does not fit the env.", HOPPER + "actions: {scale: [1, 2]}"),
    Code.UNSUPPORTED: (
        "This env or backend cannot honour the key.",
        HOPPER + "randomize: {kd: {target: actuator.kd, set: 1}}",
    ),
    Code.AMBIGUOUS: (
        "A value is probably not read as meant.",
        HOPPER.replace("v5}", "v5, kwargs: {terminate_when_unhealthy: no}}"),
    ),
    Code.DEAD_TERM: (
        "The model shows that a term does nothing, or no observation reads a command.",
        HOPPER + "randomize: {k: {target: joint.stiffness, scale: 2}}",
    ),
    Code.BEYOND_SPACE: (
        "A drawn attribute outgrows a space that was built from it.",
        HOPPER.replace("Hopper-v5", "Pendulum-v1") + "randomize: {t: {target: attr.max_torque, set: 3}}",
    ),
    Code.ADAPTED: (
        "A part of a [URDF](scene.md#a-robot-from-a-urdf) is left out or changed, so that it can be simulated.",
        "version: 1\nname: x\nenv: {kind: mujoco, model: wheel.urdf, reward: {alive: 1}}\n"
        "scene: {servos: {all: {select: axle, kp: 1, kd: 0, armature: 0.01}}}",
    ),
}


def diagnostics():
    sections = []
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), warnings.catch_warnings(action="ignore"):
        Path("wheel.urdf").write_text(WHEEL)
        for code in Code:
            Path("spec.yaml").write_text(CODES[code][1] + "\n")
            try:
                (found,) = Program(document.read(Path("spec.yaml"))).warnings
            except SpecError as error:
                (found,) = error.diagnostics
            assert found.code == code, found
            sections.append(f"### {code}\n{CODES[code][0]}\n```text\n{found}\n```")
    return "\n\n".join(sections)


def targets():
    rows = [["target", "MuJoCo field", "C MuJoCo", *BACKENDS[1:]], ["---"] * (2 + len(BACKENDS))]
    for name, target in TARGETS.items():
        rows.append(
            [
                f"`{name}`",
                f"`{target.field}`",
                *("yes" if has_field(each, target.field) else "refused" for each in BACKENDS),
            ]
        )
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def functions():
    lines = ["| function | gives | widths |", "| --- | --- | --- |"]
    for key, row in FUNCTIONS.items():
        widths = row.widths.description if isinstance(row, Operator) else f"as `{row.expression}`"
        lines.append(f"| `{key.partition('/')[0]}({row.arguments})` | {row.meaning} | {widths} |")
    return "\n".join(lines)


def sources():
    rows = [f"| `{name}` | {row.meaning} |" for name, row in SOURCES.items()]
    return "\n".join(["| source | for each element |", "| --- | --- |", *rows])


def arrays():
    moments = {"of the state": STATE, "for the state after the step": CURRENT, "as they acted in the step": ACTED}
    lines = ["| | arrays | not on `mjx` |", "| --- | --- | --- |"]
    for moment, names in moments.items():
        everywhere = ", ".join(f"`{name}`" for name in sorted(names) if has_array("mjx", name))
        others = ", ".join(f"`{name}`" for name in sorted(names) if not has_array("mjx", name))
        lines.append(f"| {moment} | {everywhere} | {others} |")
    return "\n".join(lines)


def mappings(schema, part, place, seen):
    """Each mapping with fixed keys below a part of the schema, at the first place that has it."""
    name = part.get("$ref", "").rpartition("/")[2]
    if name and name not in seen:
        seen.add(name)
        yield from mappings(schema, schema["$defs"][name], place, seen)
    if "properties" in part:
        yield place, part["properties"]
        if place != "eval.NAME":  # a variant repeats the sections' keys
            for key, field in part["properties"].items():
                yield from mappings(schema, field, f"{place}.{key}", seen)
    for option in part.get("anyOf", []):
        yield from mappings(schema, option, place, seen)
    for below, step in (("additionalProperties", ".NAME"), ("items", "[i]")):
        if isinstance(part.get(below), dict):
            yield from mappings(schema, part[below], place + step, seen)
    for named in part.get("patternProperties", {}).values():
        yield from mappings(schema, named, place + ".NAME", seen)


def table_of_keys(heading, fields):
    lines = [heading, "", "| key | meaning |", "| --- | --- |"]
    for key, field in fields.items():
        meaning = field["description"]
        choices = [value for option in field.get("anyOf", [field]) for value in option.get("enum", [])]
        if choices and key != "target":
            meaning += f" One of {', '.join(choices)}."
        if "default" in field:
            meaning += f" Default: {json.dumps(field['default']).strip(chr(34))}."
        lines.append(f"| `{key}` | {meaning} |")
    return "\n".join(lines)


def keys():
    schema = json.loads(schema_text())
    seen = {"Distribution"}
    tables = [table_of_keys("## The top level", schema["properties"])]
    for section, part in [*schema["properties"].items(), ("DISTRIBUTION", schema["$defs"]["Distribution"])]:
        for index, (place, fields) in enumerate(mappings(schema, part, section, seen)):
            tables.append(table_of_keys(f"{'###' if index else '##'} `{place}`", fields))
    return "\n\n".join(tables)


def refreshed(text):
    parts = {"diagnostics": diagnostics, "targets": targets, "keys": keys, "functions": functions}
    parts |= {"sources": sources, "arrays": arrays}
    pattern = r"(<!-- made from the code: (\w+) -->\n).*?(<!-- end -->)"
    return re.sub(pattern, lambda match: f"{match[1]}{parts[match[2]]()}\n{match[3]}", text, flags=re.S)


if __name__ == "__main__":
    for page in (ROOT / "docs").glob("*.md"):
        page.write_text(refreshed(page.read_text()))
    (ROOT / "schemas" / "envspec.schema.json").write_text(schema_text())

"""What a lock file records of an env, and how the env that a package finds later differs from that."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NotRequired, TypedDict

from envspec.errors import listing

if TYPE_CHECKING:
    from envspec.pipeline import Pipeline


class TermRecord(TypedDict):
    """The label of each cell that one randomize term selected in the env, and its nominal value to six digits."""

    elements: list[str]
    nominal: list[float]


class EnvRecord(TypedDict):
    """The facts about an env on which the meaning of a spec depends."""

    names: dict[str, list[str]]  # those in its MuJoCo model, by noun, such as "body"; empty without a model
    terms: dict[str, TermRecord]  # by the names of training's randomize terms
    limit: int | None  # the time limit in its registry
    model_hash: NotRequired[str]  # only for the kind mujoco
    variant_hashes: NotRequired[dict[str, str]]  # of the models of the variants that read files of their own


def describe(pipeline: Pipeline) -> EnvRecord:
    """Record what a lock file stores of an env, which is later compared with the env as it is then."""
    from envspec.physics.elements import names_of
    from envspec.pipeline import program_of
    from envspec.sections.randomize.binding import BoundRandomize

    program = program_of(pipeline)
    binding = program.binding(program.training)
    opened = binding.opened_env
    randomize = binding.section(BoundRandomize)
    terms: dict[str, TermRecord] = {
        ".".join(edit.address[1:]): {
            "elements": list(edit.labels),
            "nominal": [float(f"{v:.6g}") for v in randomize.nominal(edit.field).ravel()[edit.cells]],
        }
        for edit in randomize.edits(program.training)
    }
    record: EnvRecord = {
        "names": names_of(opened.simulator.model) if opened.simulator else {},
        "terms": terms,
        "limit": opened.limit,
    }
    if opened.model_hash:
        record["model_hash"] = opened.model_hash
    hashes = variant_hashes(pipeline)
    if hashes:
        record["variant_hashes"] = hashes
    return record


def variant_hashes(pipeline: Pipeline) -> dict[str, str]:
    """Hash the model of each variant that names a file, such as another object's, which training does not read."""
    from envspec.frontend.file_paths import names_a_file
    from envspec.pipeline import program_of

    program = program_of(pipeline)
    variants = [each for each in program.document.variants.values() if any(map(names_a_file, each.changed_values()))]
    return {variant.name: str(program.opened_env(variant).model_hash) for variant in variants}


def other_variant_models(old: dict[str, str], new: dict[str, str]) -> list[str]:
    """Name the variants that two `variant_hashes` both have, with different models."""
    return [name for name in sorted(old.keys() & new.keys()) if old[name] != new[name]]


def env_changes(old: EnvRecord, new: EnvRecord) -> tuple[list[str], list[str]]:
    """List the changes after which the spec means something else; and those that it follows, as it selects by name."""
    breaking = []
    harmless = []

    # A lock without names is from an env whose model was not found, so nothing in its spec depends on them.
    nouns = sorted(old["names"] | new["names"]) if old["names"] else []
    for noun in nouns:
        before = old["names"].get(noun, [])
        after = new["names"].get(noun, [])
        gone = [name for name in before if name and name not in after]
        added = [name for name in after if name and name not in before]
        if gone:
            and_new = f", and {listing(added)} is new" if added else ""
            breaking.append(f"{noun} {listing(gone)} is gone{and_new}")
        elif noun in ("joint", "actuator") and before != after:
            breaking.append(f"the {noun}s were {listing(before)} and are {listing(after)}")
        elif added:
            harmless.append(f"{noun} {listing(added)} is new")
        elif before != after:
            harmless.append(f"the {noun} list has changed")

    for name in sorted(old["terms"] | new["terms"]):
        was = old["terms"][name]
        now = new["terms"][name]
        if _named(was) != _named(now) or len(was["elements"]) != len(now["elements"]):
            breaking.append(f"{name} selected {listing(was['elements'])} and now selects {listing(now['elements'])}")
        elif not all(map(_is_close, was["nominal"], now["nominal"])):
            harmless.append(
                f"the nominal values of {name} were {listing(was['nominal'])} and are {listing(now['nominal'])}"
            )

    changed = other_variant_models(old.get("variant_hashes", {}), new.get("variant_hashes", {}))
    if changed:
        harmless.append(f"the compiled model of the variant {listing(changed)} is another")
    if old["limit"] != new["limit"]:
        harmless.append(f"the registry's time limit was {old['limit']} and is {new['limit']}")
    return breaking, harmless


def _named(term: TermRecord) -> list[str]:
    """An element without a name is labelled by its number, which moves when another is added."""
    return [label for label in term["elements"] if not label.startswith("#")]


def _is_close(before: float, after: float) -> bool:
    return math.isclose(before, after, rel_tol=1e-4, abs_tol=1e-9)


def has_another_model(pipeline: Pipeline, built: EnvRecord) -> bool:
    """Say whether the model of `kind: mujoco` has changed since the build, in anything that its hash covers."""
    from envspec.physics.model_hash import has_hash
    from envspec.pipeline import program_of

    program = program_of(pipeline)
    opened = program.opened_env(program.training)
    if not (opened.model_hash and opened.simulator):
        return "model_hash" in built
    return not has_hash(opened.simulator.model, built.get("model_hash", ""))

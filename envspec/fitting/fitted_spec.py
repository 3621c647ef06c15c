"""Writes a fit's values and ranges as a spec that extends the one that was fitted."""

from collections.abc import Sequence
from typing import Any

from envspec.fitting.run import Fit, Parameter
from envspec.frontend.yaml_text import yaml_text
from envspec.sections.curriculum.model import settings_by_path
from envspec.sections.randomize.model import Randomization
from envspec.sections.start.model import POSITION
from envspec.spec.axes import EACH
from envspec.spec.families import Uniform
from envspec.spec.fields import dump

_HEADER = "# Written by `envspec fit`. Each `nominal` is the best fit, and each range what the logs leave open.\n"


def fitted_spec(fit: Fit, parent: str) -> str:
    """Make the spec's text. `parent` is the path from its folder to the spec that was fitted."""
    by_term: dict[str, list[Parameter]] = {}
    latency = {}
    for parameter in (*fit.parameters, *fit.constants):
        if parameter.unknown.edit:
            by_term.setdefault(parameter.unknown.path, []).append(parameter)
        else:
            latency["latency"] = _distribution(parameter)
    declared = fit.program.spec.randomize
    terms = {name: _term(declared[name], by_term[name]) for name in sorted(by_term)}
    sections = {"extends": parent, "randomize": terms, "actions": latency, "curriculum": _without_lost_centres(fit)}
    if fit.start_pose:
        sections["start"] = {"as_logged": {"target": POSITION, "set": {EACH: fit.start_pose}}}
    return _HEADER + yaml_text({key: value for key, value in sections.items() if value})


def _term(term: Randomization, parameters: Sequence[Parameter]) -> dict[str, Any]:
    """A term keeps its axes, so that their paths still hold. Below each, several draws go under `each`."""
    by_axis = {}
    has_idle_entry = False
    for axis in term.axis_parts:
        own = [each for each in parameters if each.unknown.address[2 : 2 + len(axis)] == axis]
        globs = term.patterns_under(axis)
        if not globs and (len(own) == 1 or all(each.status == "unseen" for each in own)):
            by_axis[axis] = _distribution(own[0])
        elif term.shared:
            by_axis[axis] = {EACH: {each.unknown.address[-1]: _distribution(each) for each in own}}
        else:  # a null removes a glob, which would match the elements a second time
            by_axis[axis] = {EACH: dict.fromkeys(globs) | {each.unknown.element: _distribution(each) for each in own}}
            has_idle_entry |= any(each.status == "unseen" and each.unknown.element not in globs for each in own)
    draws = by_axis[()] if () in by_axis else {axis: value for (axis,), value in by_axis.items()}
    written = {"nominal": _nominal(term, parameters), term.operation: draws}
    if has_idle_entry:  # `check` tries each entry alone, and one that the logs do not show may do nothing
        written["rare"] = True
    return written


def _nominal(term: Randomization, parameters: Sequence[Parameter]) -> object:
    if len(parameters) == 1:
        return parameters[0].value
    by_name: dict[str, float | None] = dict.fromkeys(term.nominal) if isinstance(term.nominal, dict) else {}
    for parameter in parameters:
        by_name |= dict.fromkeys(parameter.unknown.elements, parameter.value)
    return by_name


def _distribution(parameter: Parameter) -> object:
    guess = parameter.unknown.guess
    if guess.size == 1:
        return parameter.value
    if parameter.status == "unseen":
        return dump(guess)
    return {Uniform.key: [parameter.low, parameter.high]}


def _without_lost_centres(fit: Fit) -> dict[str, Any]:
    """A curriculum cannot start outside a range. Without its `from`, it starts at the fitted values."""
    known = settings_by_path(fit.program.training)
    changes = {}
    for name, entry in fit.program.spec.curriculum.items():
        addresses = {address for path in entry.of for address in known.get(path, ())}
        moved = [each for each in fit.parameters if each.unknown.address in addresses]
        if entry.centre is not None and not all(each.low <= entry.centre <= each.high for each in moved):
            changes[name] = {"from": None}
    return changes

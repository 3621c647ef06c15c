"""The rules that join several keys."""

import graphlib
import math

from envspec.errors import listing, suggest
from envspec.spec import references
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.models import (
    OPERATIONS,
    PUSH_AXES,
    Corruption,
    Group,
    Keyframe,
    Push,
    Randomization,
    Spec,
    Tasks,
    Term,
)
from envspec.spec.targets import TARGETS, XYZ

_KEYFRAME_SOURCES = ("joint.position", "joint.velocity", "action")


def check_spec(spec: Spec, findings: Findings) -> None:
    for name, group in spec.observations.items():
        with findings.at("observations", name):
            _check_group(group)
        seen: set[str] = set()
        for index, term in enumerate(group.terms):
            with findings.at("observations", name, "terms", index):
                _check_term(term, spec, seen)
                _check_copy_of_mask(term, group, spec)
    with findings.at("observations"):
        _check_group_order(spec)
    if spec.actions.mask and spec.actions.delay:
        findings.add(mask_conflict("a delay"), ("actions", "delay"))
    if spec.actions.mask and spec.episode.action_repeat > 1:
        findings.add(mask_conflict("action_repeat"), ("episode", "action_repeat"))
    if spec.tasks:
        with findings.at("tasks"):
            _check_tasks(spec.tasks, [term for term in spec.randomize.values() if term.per == "task"])


def mask_conflict(what: str) -> Mistake:
    message = f"an action mask cannot go with {what}: the action would meet a later state's mask"
    return Mistake(Code.CONFLICT, message, "remove one of the two")


def check_randomization(term: Randomization, spec: Spec, added: bool) -> None:
    if term.target is None:
        raise Mistake(Code.MISSING_KEY, "`target` is missing", "add one, such as `target: body.mass`", on_key=True)
    term.require_one_of(*OPERATIONS)
    if term.target.startswith("attr.") and spec.env.kind != "gymnasium":
        hint = "aim at the MuJoCo model, or give the env a set_task and use `tasks.from`"
        raise Mistake(Code.UNSUPPORTED, f"{term.target} works only on the gymnasium kind", hint, ("target",))
    if "inertia" in term.model_fields_set and term.target not in ("body.mass", "model.body_mass"):
        raise Mistake(Code.CONFLICT, "`inertia` goes only with body.mass", "remove it", ("inertia",), on_key=True)
    if term.per == "task" and (added or not spec.tasks):
        hint = "declare the term in the spec's own `randomize`" if added else "add `tasks: {train: 40, test: 10}`"
        raise Mistake(Code.CONFLICT, "there are no tasks for this term to be part of", hint, ("per",))
    if term.target.startswith("world.") and (term.select or term.exclude):
        key = "select" if term.select else "exclude"
        raise Mistake(Code.CONFLICT, f"{term.target} has no elements to {key}", "remove it", (key,), on_key=True)
    if target := TARGETS.get(term.target):
        if term.axes and not target.vector:
            raise Mistake(Code.CONFLICT, f"{term.target} has no axes", "remove them", ("axes",), on_key=True)
        if target.vector:
            _check_axes(term.axes or (), (*XYZ, 0, 1, 2))
            require_axes_for_set(term)


def require_axes_for_set(term: Randomization) -> None:
    if term.set and not term.axes:
        message = f"a `set` of {term.target} must name its axes"
        raise Mistake(Code.MISSING_KEY, message, "add them, such as `axes: [z]`", ("set",), on_key=True)


def check_push(push: Push) -> None:
    push.require_one_of("force", "velocity")
    for key, example in (("select", "torso"), ("every", "{integers: [100, 300]}")):
        if not push.given(key):
            raise Mistake(Code.MISSING_KEY, f"`{key}` is missing", f"add it, such as `{key}: {example}`", on_key=True)
    _check_axes(push.axes or (), PUSH_AXES)
    if push.velocity and push.duration:
        hint = "remove it, or push with a force"
        raise Mistake(Code.CONFLICT, "a change of velocity has no duration", hint, ("duration",), on_key=True)
    if push.direction and len({axis in XYZ for axis in push.axes or XYZ}) > 1:
        raise Mistake(Code.CONFLICT, "a direction cannot mix linear and angular axes", "use two pushes", ("axes",))


def _check_axes(axes: tuple[str | int, ...], known: tuple[str | int, ...]) -> None:
    for index, axis in enumerate(axes):
        if axis not in known:
            raise Mistake(Code.UNKNOWN_NAME, f"there is no axis {axis!r}", f"use {listing(known)}", ("axes", index))


def _check_group(group: Group) -> None:
    if not group.flatten and len(group.terms) > 1:
        raise Mistake(Code.CONFLICT, "only a group of one term can keep its shape", "split the group", ("flatten",))
    if group.history and group.history.axis is not None and group.flatten:
        raise Mistake(Code.CONFLICT, "a flat group has no axes", "add `flatten: false`", ("history", "axis"))


def _check_term(term: Term, spec: Spec, seen: set[str]) -> None:
    if term.name in seen:
        raise Mistake(Code.CONFLICT, f"the group already has a term {term.name!r}", "rename one", ("name",))
    seen.add(term.name)
    source = references.parse(term.source)
    known = {"param.TERM": spec.randomize.keys(), "group.NAME": spec.observations.keys()}.get(source.form)
    if known is not None and source.key not in known:
        noun = "randomize term" if source.form == "param.TERM" else "group"
        raise Mistake(Code.UNKNOWN_NAME, f"there is no {noun} {source.key!r}", suggest(source.key, known), ("from",))
    if term.select and source.form not in references.SELECTABLE:
        message = f"`select` goes only with {listing(references.SELECTABLE)}"
        raise Mistake(Code.CONFLICT, message, "use an index, such as obs[0:5]", ("select",), on_key=True)
    if isinstance(term.offset, Keyframe) and source.form not in _KEYFRAME_SOURCES:
        message = f"a keyframe has values only for {listing(_KEYFRAME_SOURCES)}"
        raise Mistake(Code.CONFLICT, message, "give numbers", ("offset",))


def _check_copy_of_mask(term: Term, group: Group, spec: Spec) -> None:
    is_changed = group.normalize or term.given(*Corruption.model_fields)
    if is_changed and spec.actions.mask and term.source == spec.actions.mask.source:
        message = "this term is a copy of the action mask, and is normalized or disturbed like any other"
        hint = "remove it, as policies get the real mask by itself; or give it a plain group of its own"
        raise Mistake(Code.AMBIGUOUS, message, hint, ("from",))


def group_needs(spec: Spec) -> dict[str, list[str]]:
    """For each group, the groups whose frames it reads."""
    sources = {name: [references.parse(t.source) for t in group.terms] for name, group in spec.observations.items()}
    return {name: [source.key for source in read if source.form == "group.NAME"] for name, read in sources.items()}


def _check_group_order(spec: Spec) -> None:
    try:
        graphlib.TopologicalSorter(group_needs(spec)).prepare()
    except graphlib.CycleError as error:
        circle = error.args[1]
        message = f"the groups read each other: {' -> '.join(circle)}"
        raise Mistake(Code.CYCLE, message, "let one of them read the env instead", (circle[0],)) from None


def _check_tasks(tasks: Tasks, terms: list[Randomization]) -> None:
    if tasks.source:
        if terms or tasks.model_fields_set & {"train", "test", "seed"}:
            message = "with `from`, the function makes the tasks"
            raise Mistake(Code.CONFLICT, message, "remove train, test, seed and every `per: task`", ("from",))
    elif not (tasks.train and tasks.test):
        raise Mistake(Code.MISSING_KEY, "tasks need `train` and `test`, or `from`", "add the two counts", on_key=True)
    elif not terms:
        raise Mistake(Code.TOO_FEW_TASKS, "no term tells the tasks apart", "add `per: task` to a term", on_key=True)
    elif all(term.given(*OPERATIONS) for term in terms):
        # Unless it is shared, the number of a term's draws depends on the env; binding repeats this with the truth.
        require_enough_tasks(tasks, [(term.distribution.size, 1 if term.shared else 32) for term in terms])


def require_enough_tasks(tasks: Tasks, sizes_and_widths: list[tuple[float, int]]) -> None:
    wanted = (tasks.train or 0) + (tasks.test or 0)
    possible = math.prod(min(size, wanted) ** min(width, 32) for size, width in sizes_and_widths)
    if possible < wanted:
        message = f"{wanted} different tasks are wanted, and the terms can make only {possible:g}"
        raise Mistake(Code.TOO_FEW_TASKS, message, "ask for fewer, or give the terms more values", on_key=True)

"""The `starts` check: episodes of a bare model begin in states that are possible.

It draws many starts, each with its own model, as the engines do. C MuJoCo judges them, whatever the backend.
"""

from collections import Counter
from collections.abc import Hashable, Iterator
from functools import partial

import mujoco
import numpy as np

from envspec.checks.probe import Case, Check, Probe, first_draws
from envspec.checks.verdicts import Failure
from envspec.compiler.program import Program
from envspec.episodes.faults import OVERLAPS
from envspec.episodes.host_random import HOST, lane_keys
from envspec.episodes.lanes import initial_state
from envspec.episodes.redraws import MOST_REDRAWS
from envspec.errors import listing
from envspec.kinds.mujoco.opened import OpenedModel
from envspec.kinds.table import MODEL_KIND
from envspec.physics.elements import BALL, FREE, HINGE, SLIDE
from envspec.physics.resting import why_cannot_rest
from envspec.physics.start_faults import Falls, StartFault, faults_of, outside_limit
from envspec.physics.starts import changed_state
from envspec.plan.plan import Plan
from envspec.sections.start.apart import ApartStage
from envspec.sections.start.binding import BoundStart
from envspec.sections.start.model import APART, POSITION
from envspec.spec.nodes import Address
from envspec.spec.variants import Variant
from envspec.stages.simulation import JointChanges
from envspec.types import Array

STARTS = 256
_MOST_IMPOSSIBLE = 0.1
_STARTS_FOR_BLAME = 64
_LOST = ", so that its draw only puts it on the limit"
# The fields that decide where things are, how far they may move, and which way they fall.
_SHAPING = (
    *("body_pos", "body_quat", "geom_pos", "geom_quat", "geom_size", "geom_aabb", "geom_rbound", "site_pos"),
    *("site_quat", "jnt_pos", "jnt_axis", "jnt_range", "qpos0", "key_", "eq_data", "tendon_range", "wrap_prm"),
    *("geom_dataid", "hfield_", "opt.gravity"),
)
# Those that decide whether thrusters can bear a body.
_LIFTING = ("body_mass", "body_gravcomp", "actuator_gear", "actuator_gainprm", "actuator_forcerange", "actuator.")

Starts = list[list[StartFault]]
"""The faults of each of some starts."""


def checks_of(program: Program) -> Iterator[tuple[str, str, Check]]:
    """Give a check for training, and one for each variant or sweep whose starts differ from all before it."""
    if program.spec.env.kind != MODEL_KIND:
        return
    seen = set()
    by_subject: dict[str, list[Variant]] = {}
    for variant in program.training_and_variants:
        identity = _identity(program, variant)
        if identity not in seen:
            seen.add(identity)
            subject = "" if variant.training else f"in {variant.sweep or variant.name}"
            by_subject.setdefault(subject, []).append(variant)
    for subject, variants in by_subject.items():
        yield "starts", subject, partial(possible_starts, variants=variants)


def _identity(program: Program, variant: Variant) -> Hashable:
    """All that a variant's starts depend on. Two terms of one name are told apart by their declarations."""
    shaping = _shaping(program, variant)
    drawn = [(address, str(variant.distribution(address)), id(variant.term_at(address))) for address in shaping]
    split = variant.split if program.spec.tasks and shaping else None
    return program.env_key(variant), split, *drawn


def possible_starts(probe: Probe, variants: list[Variant]) -> str:
    """Require that in each of the variants, at most one start in ten is impossible."""
    allowed = probe.program.spec.env.allow_starts
    judged = [(variant, _draw_starts(probe, Case(variant), STARTS)) for variant in variants]
    for variant, starts in judged:
        unwanted = [[fault for fault in faults if fault.kind not in allowed] for faults in starts]
        if _impossible(unwanted) > _MOST_IMPOSSIBLE * STARTS:
            raise _failure(probe, variant, unwanted)

    variant, starts = max(judged, key=lambda each: (_impossible(each[1]), _severity(each[1])))
    if _impossible(starts) > _MOST_IMPOSSIBLE * STARTS:
        message = f"{_count(variant, starts)}: {_worst(starts)}; the spec says `allow_starts`"
        raise Failure(message, "", acknowledged=True)
    if _impossible(starts):
        return f"{_count(variant, starts)}, which is at most one in ten; at worst, {_worst(starts)}"
    if any(starts):
        return f"all {STARTS} starts are possible; at worst, {_worst(starts)}"
    return f"all {STARTS} starts are possible"


def _judged_fields(program: Program, variant: Variant) -> tuple[str, ...]:
    """Masses and strengths count only where an actuator pushes on a site, so that other models need fewer checks."""
    model = program.opened_env(variant).require_simulator("a start state").model
    has_thrusters = (model.actuator_trntype == mujoco.mjtTrn.mjTRN_SITE.value).any()
    return _SHAPING + _LIFTING if has_thrusters else _SHAPING


def _shaping(program: Program, variant: Variant) -> list[Address]:
    """The settings that are on, and that can make a start impossible or mend it."""
    judged = _judged_fields(program, variant)
    sections = program.binding(variant).sections
    addresses = []
    for address in sorted(filter(variant.distribution, variant.settings)):
        field = sections[address[0]].changed_field(variant, address)
        if field and (field == "qpos" or field.startswith(judged)):
            addresses.append(address)
    return addresses


def _draw_starts(probe: Probe, case: Case, count: int) -> Starts:
    plan = probe.plan(case)
    opened = probe.program.opened_env(case.variant)
    assert isinstance(opened, OpenedModel)
    draws = first_draws(plan, lane_keys(probe.seed, plan.stream, np.arange(count)))
    initial = initial_state(HOST, plan, plan.values, draws)
    judged = _judged_fields(probe.program, case.variant)
    fields = {name: values for name, values in initial.fields.items() if name.startswith(judged)}

    editor = probe.editor_of(opened.require_simulator("a start state"))
    model = editor.model
    data = mujoco.MjData(model)
    falls = Falls(model)

    def judge(lane: int) -> list[StartFault]:
        editor.undo()
        # A field that is the same in all lanes has one row.
        editor.apply({name: np.asarray(values[lane % len(values)]) for name, values in fields.items()})
        if opened.keyframe < 0:
            mujoco.mj_resetData(model, data)
        else:
            mujoco.mj_resetDataKeyframe(model, data, opened.keyframe)

        found: list[StartFault] = []
        if initial.joints:
            changes = JointChanges(*(part[lane] for part in initial.joints))
            found += _lost_to_limits(model, data.qpos, changes)
            found += _lost_to_ball_limits(model, data.qpos, changes)
            data.qpos, data.qvel = changed_state(np, model, changes, data.qpos, data.qvel)
        mujoco.mj_fwdPosition(model, data)
        found += faults_of(model, data) + falls.faults_of(data)
        return found + _not_apart(plan, draws.columns[lane], found)

    if not (fields or initial.joints):  # all starts are alike
        return [judge(0)] * count
    return [judge(lane) for lane in range(count)]


def _not_apart(plan: Plan, columns: Array, found: list[StartFault]) -> list[StartFault]:
    """A start for which `apart` has found no place is impossible, however small the overlap that is left."""
    stage = plan.stages.get(APART.key)
    if not isinstance(stage, ApartStage):
        return []
    failed = [f"start.{stage.terms[term]}" for term in np.flatnonzero(columns[plan.episode_draws.columns[OVERLAPS]])]
    if not failed:
        return []
    wording = f"{listing(failed)} found no place apart in {MOST_REDRAWS} more draws"
    overlaps = [fault for fault in found if fault.kind == "overlap"]
    if overlaps:
        wording += f", and {_worst([overlaps])}"
    return [StartFault("overlap", wording, np.inf, "m")]


def _lost_to_limits(model: mujoco.MjModel, qpos: np.ndarray, changes: JointChanges) -> Iterator[StartFault]:
    """A term that draws around a pose far outside a limit only puts the joint on that limit, whatever it draws."""
    joints = np.flatnonzero(np.isin(model.jnt_type, (HINGE, SLIDE)))
    dofs = model.jnt_dofadr[joints]
    factor = changes.position_factor[dofs]
    shift = changes.position_shift[dofs]
    own = qpos[model.jnt_qposadr[joints]]

    # It is lost if the pose is outside both before and after the term. A `set`, whose factor is zero, is not judged.
    poses = np.stack([own, own * factor + shift])
    excess = np.maximum(changes.low[dofs] - poses, poses - changes.high[dofs]).min(axis=0)
    is_lost = (excess > 0) & (factor != 0) & ((factor != 1) | (shift != 0))
    for joint, size in zip(joints[is_lost], excess[is_lost], strict=True):
        yield outside_limit(model, joint, size, _LOST)


def _lost_to_ball_limits(model: mujoco.MjModel, qpos: np.ndarray, changes: JointChanges) -> Iterator[StartFault]:
    """The same for ball joints, whose limit is the angle of their whole turn."""
    joints = np.flatnonzero((model.jnt_type == BALL) & (model.jnt_limited != 0))
    if not len(joints):
        return
    unlimited = changes._replace(high=np.full(model.nv, np.inf))
    drawn, _ = changed_state(np, model, unlimited, qpos, np.zeros(model.nv))
    for joint in joints:
        dofs = model.jnt_dofadr[joint] + np.arange(3)
        cells = model.jnt_qposadr[joint] + np.arange(4)
        poses = np.stack([qpos[cells], drawn[cells]])
        angles = 2 * np.arctan2(np.linalg.norm(poses[:, 1:], axis=1), np.abs(poses[:, 0]))
        excess = angles.min() - changes.high[dofs[0]]
        if excess > 0 and changes.position_factor[dofs].any() and not np.array_equal(*poses):
            yield outside_limit(model, int(joint), excess, _LOST)


def _impossible(starts: Starts) -> int:
    return sum(any(fault.severity >= 1 for fault in faults) for faults in starts)


def _severity(starts: Starts) -> float:
    """The mean over the starts of the worst fault, in tolerances. A fall counts as a bad overlap does."""
    worst = [max((fault.severity for fault in faults), default=0) for faults in starts]
    return float(np.minimum(worst, 100).mean())


def _worst(starts: Starts) -> StartFault:
    return max((fault for faults in starts for fault in faults), key=lambda fault: fault.severity)


def _of_kind(starts: Starts, kind: str) -> Starts:
    return [[fault for fault in faults if fault.kind == kind] for faults in starts]


def _count(variant: Variant, starts: Starts) -> str:
    where = f" of {variant.name}" if variant.sweep else ""
    return f"{_impossible(starts)} of {len(starts)} starts{where} are impossible"


def _failure(probe: Probe, variant: Variant, starts: Starts) -> Failure:
    """Give the worst fault of each kind, with the terms that cause it and the fix. The commonest kind comes first."""
    kinds = Counter[str]()
    for faults in starts:
        kinds.update(sorted({fault.kind for fault in faults if fault.severity >= 1}))
    keyframe = probe.program.spec.env.keyframe
    own_pose = "the model's own pose" if keyframe is None else f"the keyframe {keyframe}"

    findings = []
    hints = []
    for kind, _ in kinds.most_common():
        worst = _worst(_of_kind(starts, kind))
        if kind == "overlap" and worst.size == np.inf:  # which names its terms
            findings.append(str(worst))
            hints.append("widen the range, or have fewer or smaller bodies; one that lies on something needs `rest`")
            continue
        terms, is_in_the_pose = _blamed(probe, variant, kind)
        causes = [own_pose, *terms] if is_in_the_pose else terms
        finding = f"{worst} (from {listing(causes)})"
        findings.append(finding if kind == "fall" else f"at worst, {finding}")  # a fall has no size
        hints.append(_fix(probe.program, variant, worst, [] if is_in_the_pose else terms))
    hints.append(f"if this is meant, write `allow_starts: [{', '.join(kinds)}]` under `env`")
    return Failure(f"{_count(variant, starts)}: {'; '.join(findings)}", "; ".join(hints))


def _blamed(probe: Probe, variant: Variant, kind: str) -> tuple[list[str], bool]:
    """The terms that cause a kind of fault, alone or with others; and whether the pose has it without them."""
    # A `rest` draws nothing and can only mend, so it stays on throughout.
    addresses = [each for each in _shaping(probe.program, variant) if not variant.settings[each].type.is_timing]
    terms = list(dict.fromkeys(address[:2] for address in addresses))

    def severity_with(kept: list[Address]) -> float:
        case = Case(variant).holding({address: None for address in addresses if address[:2] not in kept})
        return _severity(_of_kind(_draw_starts(probe, case, _STARTS_FOR_BLAME), kind))

    with_none = severity_with([])
    with_all = severity_with(terms)
    noticeable = max(0.1 * (with_all - with_none), 0.05)
    blamed = []
    for term in terms:
        alone = severity_with([term]) - with_none
        with_others = with_all - severity_with([other for other in terms if other != term])
        if max(alone, with_others) > noticeable:
            blamed.append(term)
    if with_none < 1 and not blamed:
        blamed = terms
    return [".".join(term) for term in blamed], with_none >= 1 or not terms


def _fix(program: Program, variant: Variant, fault: StartFault, terms: list[str]) -> str:
    narrow = f"narrow {listing(terms)}"
    if fault.kind == "fall":
        floor = 'add a floor that it collides with to the model, such as <geom type="plane" size="0 0 1"/>'
        return f"{narrow}, or {floor}" if terms else floor
    if fault.kind == "limit":
        return "start from an `env.keyframe` that is within the limits, or `set` the joint in a `start` term"
    if fault.kind == "constraint" and terms:
        return f"{narrow}, or `exclude` the joints that the constraint ties"
    change = narrow if terms else "start from an `env.keyframe` without that, or `set` the joints in `start` terms"
    body = fault.kind == "overlap" and _body_to_rest(program, variant, fault)
    if not body:
        return change
    return f"add the `start` term {{target: {POSITION}, select: {body}, rest: true}}, or {change}"


def _body_to_rest(program: Program, variant: Variant, overlap: StartFault) -> str | None:
    """How to select a free body of an overlap, if `rest` can move it and does not yet."""
    binding = program.binding(variant)
    model = binding.opened_env.require_simulator("a start state").model
    roots = model.body_rootid[list(overlap.bodies)]
    resting = binding.section(BoundStart).resting_joints(variant)
    if roots[0] == roots[1]:  # it is inside itself, at any height
        return None
    for root in roots:
        joint = model.body_jntadr[root]
        if joint >= 0 and model.jnt_type[joint] == FREE and joint not in resting and not why_cannot_rest(model, root):
            return model.body(root).name or model.joint(joint).name or str(joint)
    return None

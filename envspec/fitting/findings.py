"""Puts a fit into words: how good it is, and what should make its user doubt it."""

import json
from collections.abc import Iterator

import numpy as np

from envspec.errors import listing
from envspec.fitting.run import Fit, Parameter
from envspec.fitting.shooting import DIVERGED
from envspec.fitting.solver import PRIOR_PRECISION
from envspec.physics.actuators import Kind, kind_of
from envspec.physics.elements import HINGE, SLIDE, driven_joint, owners
from envspec.sections.actions.model import ACTIONS, DELAY
from envspec.sections.randomize.elements import target_of
from envspec.sections.randomize.model import ADD

_MOST_OF_THE_MOTION = 0.15  # that the error within the windows may be
_LEAST_MOTION = 0.1  # of the joint that moves most; one that stands still is judged by that
_BEYOND_NOISE = 3
_NEGLIGIBLE = 1e-3  # radians or metres
_LOW_COVERAGE = 0.8
_LEAST_DEGREES = 1  # that anyone would move a joint by
_CLOSE_TO_A_TARGET = 0.5  # how far a servo's joint may be from it, as a share of its distance from zero
_MOST_NAMES = 6
_MOST_GROUPS = 2
_OFTEN_WRONG = ("joint.armature", "joint.friction", "joint.damping", "body.mass", "body.com")


def unit(fit: Fit) -> str:
    """Name the unit of a thousand times an error."""
    types = set(fit.model.jnt_type[fit.joints].tolist())
    return " or ".join(name for type_, name in ((HINGE, "mrad"), (SLIDE, "mm")) if type_ in types)


def summary(fit: Fit) -> str:
    """Say in two sentences what the fit has gained on the held-out data."""
    seconds = sum(each.window.times[-1] - each.window.times[0] for each in fit.replays)
    return (
        f"Open loop on {seconds:.3g} s of held-out data, the error is {1000 * fit.error_after:.4g} {unit(fit)}; with "
        f"the spec's nominal values it was {1000 * fit.error_before:.4g}. The band that the new ranges give holds "
        f"{fit.coverage:.0%} of the samples."
    )


def unexplained_joints(fit: Fit) -> list[str]:
    """Find the joints whose error is beyond their noise, and either large or due to the ends of the ranges.

    It goes by the short windows, as a chaotic robot soon leaves even a true model's open-loop path.
    """
    solution = fit.solution
    counts = [len(window.times) for window in solution.windows]
    error = np.sqrt(solution.squares.sum(axis=0) / sum(counts))
    noise = np.sqrt(np.average([window.log.noise**2 for window in solution.windows], axis=0, weights=counts))
    motion = np.sqrt(np.average([window.positions.var(axis=0) for window in solution.windows], axis=0, weights=counts))
    is_large = error > _MOST_OF_THE_MOTION * np.maximum(motion, _LEAST_MOTION * motion.max())

    assert solution.slopes
    hessian = solution.slopes.hessians.sum(axis=0) + PRIOR_PRECISION * solution.variance * np.eye(len(solution.shares))
    without_ends = -np.linalg.solve(hessian, solution.slopes.gradients.sum(axis=0))
    is_held_back = solution.slopes.gain(without_ends) > solution.cost / 2
    is_wrong = (error > np.maximum(_BEYOND_NOISE * noise, _NEGLIGIBLE)) & (is_large | is_held_back)
    return [name for name, wrong in zip(fit.names, is_wrong, strict=True) if wrong]


def warnings(fit: Fit) -> list[str]:
    """List what the user should know before training on the fitted spec, the gravest first."""
    return [*_of_the_error(fit), *_of_the_parameters(fit), *_of_what_is_assumed(fit)]


def _of_the_error(fit: Fit) -> Iterator[str]:
    if any(each.high.max() >= DIVERGED for each in fit.replays):
        yield "The simulation blows up for some values within the new ranges. Narrow them, or shorten the timestep."
    joints = unexplained_joints(fit)
    if joints:
        advice = " ".join(_remedies(fit, joints))
        names = listing(joints, _MOST_NAMES)
        yield f"No values within the ranges explain the log of {names}, so do not trust this fit. {advice}"
    elif fit.error_after > max(1.1 * fit.error_before, _NEGLIGIBLE):
        yield "On the held-out data the fit is worse than the spec's nominal values. Is it of the same robot?"
    elif fit.coverage < _LOW_COVERAGE:
        yield "Much of the held-out data lies outside the band, so the ranges may be too narrow. Fit on more logs."


def _remedies(fit: Fit, unexplained: list[str]) -> Iterator[str]:
    """Say what may make the model explain the log, the likeliest first."""
    servos = _servos_taken_for_motors(fit)
    if servos:
        select = json.dumps("*" if len(servos) == fit.model.njnt else servos, ensure_ascii=False)
        line = f"scene: {{servos: {{drives: {{select: {select}, kp: KP, kd: KD}}}}}}"
        yield (
            "The model has motors, whose controls are torques, but the logged controls follow the joints' positions, "
            f"as a servo's targets do. If they are targets, add `{line}` with your driver's gains. Each actuator then "
            "has its joint's name, also in `logs.control`."
        )
        if set(servos) >= set(unexplained):
            return
    targets = {each.unknown.edit.target for each in (*fit.parameters, *fit.constants) if each.unknown.edit}
    missing = [target for target in _OFTEN_WRONG if target not in targets]
    if missing:
        yield f"Add terms for what a model often has wrong: {listing(missing)}."
    if _held_back(fit):
        yield "Widen the ranges that are at a limit."
    yield "Check the columns' order, signs and units."
    largest = max(np.abs(window.positions).max() for window in fit.solution.windows)
    if largest > _LEAST_DEGREES and HINGE in fit.model.jnt_type[fit.joints]:
        yield f"The positions reach {largest:.3g}: if they are in degrees, convert them to radians."


def _servos_taken_for_motors(fit: Fit) -> list[str]:
    """Find the joints that the model drives by a torque, and whose logged control stays close to their position."""
    model = fit.model
    motors = [index for index in range(model.nactuator) if kind_of(model, index) is Kind.MOTOR]
    control_of = {driven_joint(model, index): model.actuator_ctrladr[index] for index in motors}
    logs = dict.fromkeys(window.log for window in fit.solution.windows)
    controls = np.vstack([log.controls for log in logs])
    positions = np.vstack([log.positions for log in logs])

    found = []
    for name, joint, logged in zip(fit.names, fit.joints.tolist(), positions.T, strict=True):
        if joint not in control_of:
            continue
        if np.linalg.norm(controls[:, control_of[joint]] - logged) < _CLOSE_TO_A_TARGET * np.linalg.norm(logged):
            found.append(name)
    return found


def _held_back(fit: Fit) -> list[Parameter]:
    """Find the parameters at a limit that could be moved. That of a latency or a damping cannot go below zero."""
    opened = fit.program.binding(fit.program.training).opened_env

    def is_at_its_floor(parameter: Parameter) -> bool:
        edit = parameter.unknown.edit
        has_floor = not edit or (edit.operation != ADD.key and target_of(edit.target, opened).floor is not None)
        return has_floor and parameter.value == 0

    return [each for each in fit.parameters if each.status == "at_limit" and not is_at_its_floor(each)]


def _of_the_parameters(fit: Fit) -> Iterator[str]:
    held_back = _held_back(fit)
    if held_back:
        names = listing((f"{each.unknown.label} = {each.value:g}" for each in held_back), _MOST_NAMES)
        yield f"At a limit of the spec's range: {names}. If the truth can lie beyond it, widen the range and fit again."
    if fit.alike:
        groups = "; ".join(map(_names, fit.alike[:_MOST_GROUPS]))
        if len(fit.alike) > _MOST_GROUPS:
            groups += f"; and others, {len(fit.alike)} groups in all (see `alike` in fit.json)"
        yield f"These cannot be told apart, as one makes up for another: {groups}. Their ranges are wide for it."
    unseen = [each for each in fit.parameters if each.status == "unseen"]
    if unseen:
        yield f"The logs say nothing of these, which keep their ranges: {_names(unseen)}."


def _of_what_is_assumed(fit: Fit) -> Iterator[str]:
    joints = owners(fit.model, "jnt")
    unlogged = [joints.label(index) for index in range(fit.model.njnt) if index not in fit.joints]
    if unlogged:
        yield f"These joints are not logged, so each window starts them at rest in the start pose: {listing(unlogged)}."
    if fit.start_pose:
        names = listing(fit.start_pose)
        yield (
            f"The spec starts these joints outside their limits, so the fitted one starts them as logged: {names}. "
            "To choose the pose yourself, give the spec a `scene.pose`."
        )
    delay = fit.program.training.distribution(DELAY.at(ACTIONS))
    if delay and delay.size > 1:
        yield f"`actions.delay` is not fitted. It was held at {delay.range[0]:g}, and the latency comes on top."


def _names(parameters: list[Parameter]) -> str:
    return listing((each.unknown.label for each in parameters), _MOST_NAMES)


def parameter_table(fit: Fit) -> list[tuple[str, ...]]:
    """Make a row of text for each parameter, below a row of headings."""
    rows: list[tuple[str, ...]] = [("parameter", "draw", "value", "new range", "spec's range", "status")]
    for unknown, value, low, high, status in fit.parameters:
        draw = f"{unknown.edit.operation} {unknown.edit.target}" if unknown.edit else "seconds"
        before = "{:g} to {:g}".format(*unknown.guess.typical_range)
        rows.append((unknown.label, draw, f"{value:g}", f"{low:g} to {high:g}", before, status))
    return rows

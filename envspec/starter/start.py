"""Proposes the `start` terms of a bare model: a little jitter, and whatever it takes to make the start possible."""

import copy
from typing import Any, NamedTuple

import mujoco
import numpy as np

from envspec.physics.elements import FREE, owners
from envspec.physics.geometry import DrawnModel
from envspec.physics.resting import Resting, why_cannot_rest
from envspec.physics.simulator import Simulator
from envspec.physics.start_faults import Falls, StartFault, faults_of, moves_an_equality, tendon_jacobian
from envspec.physics.starts import changed_state, pose_by_dof, position_limits, quaternion_dofs
from envspec.spec.axes import SPATIAL_AXES
from envspec.stages.simulation import JointChanges

_TRIALS = 64
_TOO_SEVERE = 0.8  # a little short of what `check` takes for impossible, as its draws are others
_DIGITS = 3
_JITTER = 0.02
_LIFTS = 0.01 * 1.3 ** np.arange(20)  # from 1 cm to 1.5 m
_SETTLING_STEPS = 1000
_DISABLE = mujoco.mjtDisableBit
_FORCES = (
    *(_DISABLE.mjDSBL_GRAVITY, _DISABLE.mjDSBL_ACTUATION, _DISABLE.mjDSBL_SPRING),
    *(_DISABLE.mjDSBL_DAMPER, _DISABLE.mjDSBL_FRICTIONLOSS),
)


class _Start(NamedTuple):
    """A proposal."""

    fixed: np.ndarray  # for each degree of freedom, the position that it is set to, or NaN
    resting: tuple[int, ...] = ()  # the free bodies that rest
    jitter: float = 0.0  # the most that is added to a joint
    steady: tuple[int, ...] = ()  # the joints that get no jitter, beside the free ones


def first_start(simulator: Simulator, keyframe: int) -> tuple[dict[str, dict[str, Any]], str | None]:
    """Choose the terms, by name, for a model that starts in a keyframe, or at -1 in its own pose.

    With them comes what is wrong with the start all the same, if anything is.
    """
    trials = _Trials(simulator, keyframe)

    # First mend the pose itself, by the mildest means that will do.
    start = trials.with_rest(_Start(trials.within_limits()))
    start = trials.raised(start)
    if trials.severe_faults(start):
        settled = trials.with_rest(start._replace(fixed=trials.settled(start)))
        if not trials.severe_faults(settled):
            start = settled

    # Then add as much jitter as leaves it possible.
    tied = trials.tied_joints(start)
    for jitter, steady in ((_JITTER, ()), (_JITTER, tied), (_JITTER / 4, tied)):
        jittered = trials.with_rest(start._replace(jitter=jitter, steady=steady))
        if not trials.severe_faults(jittered):
            start = jittered
            break

    data = trials.posed(start._replace(jitter=0))
    remaining = faults_of(simulator.model, data) + Falls(simulator.model).faults_of(data)
    first_fault = next((str(fault) for fault in remaining if fault.severity >= 1), None)
    return _terms(simulator.model, start), first_fault


class _Trials:
    """Tries proposals on one model."""

    def __init__(self, simulator: Simulator, keyframe: int) -> None:
        self._simulator = simulator
        self._model = simulator.model
        self._keyframe = keyframe
        self._data = mujoco.MjData(self._model)
        if keyframe >= 0:
            mujoco.mj_resetDataKeyframe(self._model, self._data, keyframe)
        self._qpos = self._data.qpos.copy()
        self._low, self._high = position_limits(np, self._model, self._model.jnt_range[None])

    def within_limits(self) -> np.ndarray:
        """Fix each hinge and slide that is outside its range at the nearer end."""
        pose = pose_by_dof(self._model, self._qpos)
        clipped = np.clip(pose, self._low[0], self._high[0])
        return self._differences(np.where(quaternion_dofs(self._model), pose, clipped))

    def with_rest(self, start: _Start) -> _Start:
        """Let the free bodies rest that are inside something else."""
        bodies = sorted(self._sunk_bodies(start) | set(start.resting))
        return start._replace(resting=tuple(body for body in bodies if not why_cannot_rest(self._model, body)))

    def raised(self, start: _Start) -> _Start:
        """Lift the free bodies out of the ground on which they cannot rest, such as a height field."""
        model = self._model
        pose = pose_by_dof(model, self._qpos)
        for body in self._sunk_bodies(start) - set(start.resting):
            height = model.body_dofadr[body] + 2
            for lift in _LIFTS:
                fixed = start.fixed.copy()
                fixed[height] = round(pose[height] + lift, _DIGITS)
                if body not in self._sunk_bodies(start._replace(fixed=fixed, jitter=_JITTER)):
                    start = start._replace(fixed=fixed)
                    break
        return start

    def settled(self, start: _Start) -> np.ndarray:
        """Let MuJoCo's solver pull the pose to one that meets the constraints, with no other force and no momentum."""
        model = copy.copy(self._model)
        model.opt.disableflags |= sum(flag.value for flag in _FORCES)
        model.opt.timestep = 0.005
        for field in ("eq_solref", "jnt_solref", "tendon_solref_lim", "geom_solref", "pair_solref"):
            getattr(model, field)[:] = (0.02, 1)  # MuJoCo's default, which is stable at this time step
        data = copy.copy(self.posed(start))
        for _ in range(_SETTLING_STEPS):
            data.qvel[:] = 0
            mujoco.mj_step(model, data)
        fixed = self._differences(pose_by_dof(model, data.qpos))
        fixed[model.body_dofadr[list(start.resting)] + 2] = np.nan  # `rest` would take it back
        return fixed

    def tied_joints(self, start: _Start) -> tuple[int, ...]:
        """The joints that move an equality constraint or a limited tendon."""
        model = self._model
        data = self.posed(start)
        is_tied = tendon_jacobian(model, data)[model.tendon_limited != 0].any(axis=0)
        for dof in range(model.nv):
            is_tied[dof] |= moves_an_equality(model, data, dof)
        return tuple(joint for joint in np.unique(model.dof_jntid[is_tied]) if model.jnt_type[joint] != FREE)

    def severe_faults(self, start: _Start) -> list[StartFault]:
        """The faults of some of a proposal's starts that come near to failing `check`."""
        found = []
        for qpos in self._poses(start, _TRIALS if start.jitter else 1):
            found += faults_of(self._model, self._forward(qpos))
        return [fault for fault in found if fault.severity > _TOO_SEVERE]

    def posed(self, start: _Start) -> mujoco.MjData:
        """One of a proposal's starts. The next call writes over it."""
        return self._forward(self._poses(start, 1)[0])

    def _sunk_bodies(self, start: _Start) -> set[int]:
        """The free bodies that are inside something other than themselves."""
        model = self._model
        sunk = set()
        for fault in self.severe_faults(start):
            roots = set(model.body_rootid[list(fault.bodies)])
            if fault.kind == "overlap" and len(roots) == 2:
                sunk |= roots
        return sunk & set(model.jnt_bodyid[model.jnt_type == FREE])

    def _forward(self, qpos: np.ndarray) -> mujoco.MjData:
        self._data.qpos = qpos
        mujoco.mj_fwdPosition(self._model, self._data)
        return self._data

    def _poses(self, start: _Start, count: int) -> np.ndarray:
        """Draw some of a proposal's starts, as the terms that it stands for would."""
        model = self._model
        added = np.random.default_rng(0).uniform(-start.jitter, start.jitter, (count, model.nv))
        added *= np.isin(model.dof_jntid, _jittered(model, start))
        is_turn = quaternion_dofs(model)
        still = np.zeros(model.nv)
        changes = JointChanges(
            position_factor=np.isnan(start.fixed) * 1.0,
            position_shift=np.nan_to_num(start.fixed) + added * ~is_turn,
            turn=added * is_turn,
            low=self._low.repeat(count, axis=0),
            high=self._high.repeat(count, axis=0),
            velocity_factor=still,
            velocity_shift=still,
        )
        qpos = np.asarray(changed_state(np, model, changes, np.tile(self._qpos, (count, 1)), still)[0])

        if start.resting:
            bodies = list(start.resting)
            drawn = DrawnModel(np, self._simulator, {})
            lifts = Resting(model, bodies).lifts(drawn, self._keyframe, qpos, np.ones((count, len(bodies)), bool))
            qpos[:, model.jnt_qposadr[model.body_jntadr[bodies]] + 2] += lifts
        return qpos

    def _differences(self, pose: np.ndarray) -> np.ndarray:
        """The positions that are not the model's anyway, rounded towards the inside of the limits; NaN for the rest."""
        step = 10.0**-_DIGITS
        rounded = np.round(np.clip(pose, self._low[0] + step, self._high[0] - step), _DIGITS)
        return np.where(np.abs(pose - pose_by_dof(self._model, self._qpos)) > 2 * step, rounded, np.nan)


def _jittered(model: mujoco.MjModel, start: _Start) -> list[int]:
    if not start.jitter:
        return []
    return [joint for joint in range(model.njnt) if model.jnt_type[joint] != FREE and joint not in start.steady]


def _terms(model: mujoco.MjModel, start: _Start) -> dict[str, dict[str, Any]]:
    terms: dict[str, dict[str, Any]] = {}
    for joint in range(model.njnt):
        values = start.fixed[model.dof_jntid == joint].tolist()
        names = SPATIAL_AXES[-len(values) :]  # a ball joint has the last three
        axes = {axis: value for axis, value in zip(names, values, strict=True) if not np.isnan(value)}
        if axes:
            selector = _selector(model, joint)
            terms[f"place_{selector}"] = {"select": selector, "set": axes if len(values) > 1 else values[0]}
    if _jittered(model, start):
        terms["joints"] = {}
        if start.steady:
            terms["joints"]["exclude"] = [_selector(model, joint) for joint in start.steady]
        terms["joints"]["add"] = {"uniform": [-start.jitter, start.jitter]}
    if start.resting:
        joints = model.body_jntadr[list(start.resting)]
        terms["ground"] = {"select": [_selector(model, joint) for joint in joints], "rest": True}
    return {name: {"target": "joint.position"} | term for name, term in terms.items()}


def _selector(model: mujoco.MjModel, joint: int) -> str | int:
    """A joint's name, or a free one's body's, or else its index."""
    joints = owners(model, "dof")
    name = joints.names[joint] or next((alias for alias, own in joints.aliases.items() if own == joint), "")
    return name if name and name.isprintable() else int(joint)

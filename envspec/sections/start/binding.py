"""Binds `start` to an env's joints, and tells `envspec check` how to judge a term."""

import itertools

import mujoco
import numpy as np

from envspec.episodes.faults import OVERLAPS
from envspec.errors import listing
from envspec.physics.elements import BALL, FREE, owners
from envspec.physics.resting import why_cannot_rest
from envspec.physics.selection import select
from envspec.physics.simulator import Simulator
from envspec.physics.starts import pose_by_dof, position_limits, rotational_dofs
from envspec.plan.edits import Edit
from envspec.sections.actions.binding import BoundActions
from envspec.sections.base.binding import Binding, Cause, Experiment
from envspec.sections.base.draft import PlanDraft
from envspec.sections.observations.binding import BoundObservations
from envspec.sections.randomize.bound_changes import BoundChanges
from envspec.sections.randomize.model import SET, two_sets
from envspec.sections.signals.binding import BoundSignals
from envspec.sections.start.apart import ApartStage, require_can_be_apart
from envspec.sections.start.model import APART, POSITION, REST, StartSection, StartTerm
from envspec.sections.start.stage import Lifts, StartStage
from envspec.sections.terrain.binding import BoundTerrain
from envspec.spec.axes import SPATIAL_AXES
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.distributions import Distribution
from envspec.spec.nodes import Address
from envspec.spec.orientations import FULL_TURN, ORIENTATION, warn_of_degrees
from envspec.spec.variants import Variant
from envspec.stages.orientations import DRAWS_FOR_A_ROTATION, UNIT_DRAW, rotation_of

_AXES = {FREE: SPATIAL_AXES, BALL: SPATIAL_AXES[3:]}


class BoundStart(BoundChanges[StartTerm]):
    """Finds the degrees of freedom that each term changes. It is bound last, as it must know what is observed."""

    section = StartSection()

    def __init__(self, binding: Binding, findings: Findings) -> None:
        super().__init__(binding, findings)
        origins = [origin for origin, edits in self._by_origin.items() if edits]
        if not origins:
            return
        with findings.at(*origins[0]):
            binding.opened_env.require_start_state(self._shows_own_output())
        for variant in binding.variants:
            edits = self.edits(variant, variant.changed_addresses() if self._inherits_judged_terms(variant) else None)
            if any(edit.operation == SET.key for edit in edits):
                self._check_sets(variant, findings)
            if edits:
                self._check_angles(variant, edits, findings)

    @property
    def _simulator(self) -> Simulator:
        return self.binding.opened_env.require_simulator("a start state")

    @property
    def _keyframe(self) -> int:
        name = self.binding.spec.env.keyframe
        return -1 if name is None else int(self._simulator.model.key(name).id)

    def bind_term(self, name: str, term: StartTerm) -> list[Edit]:
        model = self._simulator.model
        if term.rest:
            _require_can_rest(model, term)
        joints = owners(model, "dof")
        chosen = select(joints, term.select, term.exclude)
        field = "qpos" if term.target == POSITION else "qvel"

        if term.only_rests:
            return []
        if term.apart:
            require_can_be_apart(model, chosen)

        labels = {}
        for joint in chosen:
            for axis in _axes_of(term, model, joint, joints.label(joint)):
                offset = _AXES[model.jnt_type[joint]].index(axis) if axis else 0
                labels[joints.rows[joint][offset]] = f"{joints.label(joint)}.{axis}".removesuffix(".")
        dofs = np.array(list(labels))
        has_one_draw = term.shared or bool(term.orientation)  # which is then the largest angle
        whole = Edit(name, (), str(term.target), field, term.operation, dofs, tuple(labels.values()), has_one_draw)
        return self._split(term, whole)

    def add_to_plan(self, draft: PlanDraft, variant: Variant) -> None:
        edits = [edit for edit in self.edits(variant) if draft.uses(edit.address) or edit.acts_while_off]
        for edit in edits:
            self._draw(draft, variant, edit)
            if edit.operation == SET.key:
                self._draw_switch(draft, variant, edit)
            if edit.operation == ORIENTATION.key:
                self._draw_rotations(draft, variant, edit)
        lifts = self._lifts(draft, variant)
        if edits or lifts:
            draft.stages[self.section.key] = StartStage(tuple(edits), self._simulator.model, lifts)

        apart = [edit for edit in edits if draft.uses(APART.at(edit.address[:2]))]
        if apart:
            stage = ApartStage(self._simulator, self._keyframe, apart)
            draft.stages[APART.key] = stage
            for name in stage.terms:
                draft.draw_setting(variant, APART.at((self.section.key, name)), APART)
            draft.draw(OVERLAPS, len(stage.terms), Distribution.constant(0), per="episode")

    def _draw_rotations(self, draft: PlanDraft, variant: Variant, edit: Edit) -> None:
        term = self.section.declarations(variant)[edit.name].term
        address = rotation_of(edit.address)
        draft.draw(address, DRAWS_FOR_A_ROTATION if term.shared else len(edit.cells), UNIT_DRAW, per="episode")
        if term.per == "env":
            draft.lasting.add(address)

    def own_values(self, edit: Edit) -> np.ndarray:
        """They are the state of the spec's keyframe, or else of the model itself."""
        model = self._simulator.model
        keyframe = self.binding.spec.env.keyframe
        if edit.field == "qpos":
            state = pose_by_dof(model, model.key(keyframe).qpos if keyframe else model.qpos0)
        else:
            state = model.key(keyframe).qvel if keyframe else np.zeros(model.nv)
        return state[edit.cells]

    def changed_field(self, variant: Variant, address: Address) -> str | None:
        if variant.settings[address].type in (REST, APART):
            return "qpos"
        return self._edit_at(variant, address).field

    def experiment(self, variant: Variant, address: Address, is_first: bool) -> Experiment:
        """Both ends are tried, since a joint that starts on a limit cannot move past it."""
        ends = dict.fromkeys(variant.settings[address].distribution.typical_range)
        hint = "does it scale a zero, set the value that the joint has anyway, or push it against a limit?"
        if REST.at(address[:2]) in variant.settings:
            hint = "does it change only the height, which `rest` then takes back?"
        return Experiment(
            {address: None}, [{address: end} for end in ends], beyond_rounding=True, cause=Cause("", hint)
        )

    def resting_joints(self, variant: Variant) -> set[int]:
        """Find the free joints that rest in a variant."""
        are_on = [joints for address, joints in self._resting(variant).items() if variant.distribution(address)]
        return set(itertools.chain(*are_on))

    def _resting(self, variant: Variant) -> dict[Address, list[int]]:
        """The free joints of each term that has `rest`, also if it is off."""
        found = {}
        for name, (term, _) in self.section.declarations(variant).items():
            if term.rest:
                found[REST.at((self.section.key, name))] = _free_joints(self._simulator.model, term)
        return found

    def _lifts(self, draft: PlanDraft, variant: Variant) -> Lifts | None:
        """Each `rest` gets a draw that says whether it is on, as one plan may serve variants that differ in that."""
        joints = {address: own for address, own in self._resting(variant).items() if draft.uses(address)}
        ground = self.binding.section(BoundTerrain).ground
        if not (joints or ground):
            return None
        for address in joints:
            draft.draw_setting(variant, address, REST)
        apart = [edit for edit in self.edits(variant) if APART.at(edit.address[:2]) in variant.settings]
        bodies = [body for edit in apart for body in self._simulator.model.dof_bodyid[edit.cells].tolist()]
        return Lifts(self._simulator, self._keyframe, joints, bodies, ground)

    def _shows_own_output(self) -> bool:
        """Whether the spec reads the env's own observation or info, which its reset makes before the terms act."""
        binding = self.binding
        mask = binding.section(BoundActions).mask
        groups = binding.section(BoundObservations).groups
        terms = [feeds for group in groups for feeds in group.feeds.values()]
        feeds = itertools.chain(*terms, *binding.section(BoundSignals).feeds.values(), mask.feeds if mask else ())
        channels = [binding.reader.channels.get(feed.channel) for feed in feeds]
        return any(channel and channel.origin in ("obs", "info") for channel in channels)

    def _check_sets(self, variant: Variant, findings: Findings) -> None:
        """Refuse two `set`s of one value, and one that can only put a joint on its limit."""
        model = self._simulator.model
        lowest, highest = (ends[0] for ends in position_limits(np, model, model.jnt_range[None]))
        set_by: dict[tuple[str, int], str] = {}
        for edit in self.edits(variant):
            setting = variant.settings[edit.address]
            if setting.type != SET or not setting.on:
                continue
            low, high = setting.distribution.range
            with findings.at(*setting.origin):
                for dof, label in zip(edit.cells, edit.labels, strict=True):
                    owner = set_by.setdefault((edit.field, dof), edit.name)
                    if owner != edit.name:
                        raise two_sets(owner, edit.name, f"{edit.target} of {label}")
                    if edit.field == "qpos" and (low > highest[dof] or high < lowest[dof]):
                        limits = f"[{lowest[dof]:.4g}, {highest[dof]:.4g}]"
                        message = f"this lies wholly outside the limits of {label}, {limits}"
                        raise Mistake(Code.IMPOSSIBLE_RANGE, message, "stay within them; angles are in radians")

    def _check_angles(self, variant: Variant, edits: list[Edit], findings: Findings) -> None:
        model = self._simulator.model
        is_multi_turn = np.abs(model.jnt_range[model.dof_jntid]).max(axis=1) > FULL_TURN
        is_angle = rotational_dofs(model) & ~is_multi_turn
        for edit in edits:
            setting = variant.settings[edit.address]
            if setting.on and edit.field == "qpos" and edit.operation != "scale" and is_angle[edit.cells].any():
                warn_of_degrees(setting, findings)


def _free_joints(model: mujoco.MjModel, term: StartTerm) -> list[int]:
    chosen = select(owners(model, "dof"), term.select, term.exclude)
    return [joint for joint in chosen if model.jnt_type[joint] == FREE]


def _require_can_rest(model: mujoco.MjModel, term: StartTerm) -> None:
    bodies = owners(model, "body")
    free = [bodies.label(body) for body in model.jnt_bodyid[model.jnt_type == FREE]]
    has_free_joint = bool(term.select and _free_joints(model, term))
    if not has_free_joint:
        hint = f"`select` one by its body's name: {listing(free)}" if free else "`set` the joint that gives the height"
        message = "`rest` moves a body with a free joint, and the term selects none"
        raise Mistake(Code.CONFLICT, message, hint, (REST.key,), on_key=True)
    for body in model.jnt_bodyid[_free_joints(model, term)]:
        reason = why_cannot_rest(model, body)
        if reason:
            hint = "give it a plane, a primitive or a mesh to lie on; or remove `rest`, and `set` its z"
            message = f"{bodies.label(body)} cannot rest: {reason}"
            raise Mistake(Code.UNSUPPORTED, message, hint, (REST.key,), on_key=True)


def _axes_of(term: StartTerm, model: mujoco.MjModel, joint: int, label: str) -> list[str]:
    """The axes of one joint that a term changes. A hinge or a slide has one, without a name."""
    own = _AXES.get(model.jnt_type[joint], ())
    if term.orientation:
        if not own:
            message = f"an orientation turns a free or a ball joint, and {label} is neither"
            hint = "`select` only such joints; a free one goes by its body's name"
            raise Mistake(Code.CONFLICT, message, hint, (ORIENTATION.key,), on_key=True)
        return list(_AXES[BALL])
    if not term.chosen_axes:
        if own and term.set and term.target == POSITION:
            message = f"a `set` of the position of {label} must name its axes"
            raise Mistake(Code.MISSING_KEY, message, "add them, such as `axes: [yaw]`", (SET.key,), on_key=True)
        return list(own) or [""]
    for position, axis in enumerate(term.chosen_axes):
        if axis not in own:
            hint = f"use {listing(own)}" if own else "give axes only to a term that selects free or ball joints"
            raise Mistake(Code.UNKNOWN_NAME, f"the joint {label} has no axis {axis}", hint, term.axis_path(position))
    return [str(axis) for axis in term.chosen_axes]

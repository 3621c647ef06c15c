"""The check `agreement`: a bare model moves on MJX or Warp as it does on C MuJoCo, and its sources read the same.

Before each policy step C MuJoCo is given the backend's state, so that small differences do not add up.
"""

import copy
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import mujoco
import numpy as np

from envspec.checks import jax_env
from envspec.checks.probe import LANES, STEPS, Case, Check, Probe
from envspec.checks.verdicts import Failure
from envspec.engines.jax.runner import JaxRunner
from envspec.engines.rollout import play
from envspec.errors import listing
from envspec.kinds.mujoco.mjx import STATE
from envspec.kinds.mujoco.opened import OpenedModel
from envspec.kinds.mujoco.readings import ACTED, sensors_of_forces
from envspec.kinds.mujoco.starting import plain_start
from envspec.physics.coverage import ignored_sensors
from envspec.physics.elements import owners
from envspec.plan.plan import Plan
from envspec.spec.variants import Variant

_TOLERANCE = 2e-3  # of the largest size that a value has in the rollout
_SMALLEST_SIZE = 0.05  # of the largest in its array, so that the rounding of a value near zero is no difference
_MOST_DIFFERING = 0.05  # the share of steps that may differ, as when a contact begins a physics step later
_CONVERGED = {"iterations": 100, "ls_iterations": 50}  # MuJoCo's defaults
_GEOM = mujoco.mjtGeom
_ROUND = (_GEOM.mjGEOM_PLANE.value, _GEOM.mjGEOM_SPHERE.value, _GEOM.mjGEOM_CAPSULE.value)
_ELEMENTS = {"qpos": "qpos", "qvel": "dof", "sensordata": "sensor_data"}

Arrays = dict[str, np.ndarray]
"""Arrays of MuJoCo's data, by their names."""


class Transition(NamedTuple):
    """One policy step of one lane on the backend."""

    lane: int
    before: Arrays
    after: Arrays


class Comparison(NamedTuple):
    """How the steps of a backend compare with C MuJoCo's.

    Attributes:
        differs: For each array, whether each of its values differs in each step.
        has_edges: Whether a geom with edges is in contact in each step. Each engine chooses its own points on those.
    """

    differs: Arrays
    has_edges: np.ndarray

    def share(self, among: np.ndarray) -> float:
        """The share of some steps in which anything differs."""
        differing = np.column_stack(list(self.differs.values())).any(axis=1)
        return differing[among].sum() / max(among.sum(), 1)


def agreement(probe: Probe) -> str:
    """Require that the backend steps as C MuJoCo does, for each model that the spec makes."""
    variants = probe.program.training_and_variants
    one_for_each_model = {probe.program.env_key(variant): variant for variant in reversed(variants)}
    found = [_judge(probe, variant) for variant in one_for_each_model.values()]
    return found[-1]  # training's


CHECKS: dict[str, Check] = jax_env.CHECKS | {"agreement": agreement}
"""The checks of a bare model on MJX and Warp, by their names, in order."""


def _judge(probe: Probe, variant: Variant) -> str:
    opened = probe.program.opened_env(variant)
    assert isinstance(opened, OpenedModel)
    backend = opened.recipe.env.backend
    plan = probe.plan(_only_starts_drawn(variant))
    transitions = list(_transitions(probe, variant, plan))
    if not transitions:
        return "not judged, as no episode got through its first step"
    comparison = _compare(opened, transitions)
    share = comparison.share(~comparison.has_edges)
    if share > _MOST_DIFFERING:
        where = "" if variant.training else f" of {variant.name}"
        message = f"{backend} differs from C MuJoCo in {share:.0%} of the steps{where}"
        raise _explained(f"{message}, in {_what_differs(opened.model, comparison)}", opened, transitions)
    message = f"{backend} steps and reads as C MuJoCo does in {1 - share:.0%} of {(~comparison.has_edges).sum()} steps"
    if comparison.has_edges.any():
        message += (
            f"; in {comparison.has_edges.sum()} more, boxes, cylinders or meshes touch, where each engine chooses "
            f"its own points of contact, and {1 - comparison.share(comparison.has_edges):.0%} agree"
        )
    return message


def _only_starts_drawn(variant: Variant) -> Case:
    """The nominal model without pushes or latency, from many starts."""
    return Case(variant).holding({address: None for address in variant.addresses() if address[0] != "start"})


def _transitions(probe: Probe, variant: Variant, plan: Plan) -> Iterator[Transition]:
    runner = probe.runner_for(variant)
    assert isinstance(runner, JaxRunner)
    lanes = runner.reset(plan, probe.seed, np.arange(LANES))
    before = runner.physics(lanes, STATE)
    for rollout, step in itertools.islice(play(runner, plan, probe.actor(Case(variant), plan), lanes), STEPS):
        after = runner.physics(rollout.lanes, STATE) | _derived_channels(plan, runner.trace())
        is_sound = ~step.outcome.faults["nan"] & ~step.outcome.faults.get("overflow", np.False_)
        for lane in np.flatnonzero(step.running & is_sound):
            yield Transition(lane, _row(before, lane), _row(after, lane))
        before = after


def _derived_channels(plan: Plan, trace: np.ndarray) -> Arrays:
    """The trace ends with the channels, sorted by name."""
    found = {}
    end = trace.shape[1]
    for _, channel in sorted(plan.wiring.channels.items(), reverse=True):
        if channel.needs_forward_pass:
            found[channel.origin] = trace[:, end - channel.size : end]
        end -= channel.size
    return found


def _row(arrays: Arrays, lane: int) -> Arrays:
    return {name: values[lane] for name, values in arrays.items()}


def _compare(opened: OpenedModel, transitions: list[Transition]) -> Comparison:
    names = [name for name in transitions[0].after if name not in ("ctrl", "qacc_warmstart")]
    expected, has_edges = _on_c_mujoco(opened, opened.model, names, transitions)
    differs = {}
    for name in names:
        found = np.array([transition.after[name] for transition in transitions])
        differs[name] = _differs(found, expected[name])
    if "sensordata" in differs:
        differs["sensordata"] &= ~_refused_sensors(opened)
    return Comparison(differs, has_edges)


def _differs(found: np.ndarray, expected: np.ndarray) -> np.ndarray:
    sizes = np.abs(expected).max(axis=0)
    sizes = np.maximum(sizes, _SMALLEST_SIZE * sizes.max(initial=0.01))
    return np.abs(found - expected) > _TOLERANCE * sizes


def _refused_sensors(opened: OpenedModel) -> np.ndarray:
    """Mark the values of the sensors that a spec cannot read on this backend, so that they do no harm."""
    ignored = ignored_sensors(opened.require_simulator("the kind mujoco").backend, opened.model)
    return np.repeat(ignored, opened.model.sensor_dim)


def _on_c_mujoco(
    opened: OpenedModel, model: mujoco.MjModel, names: list[str], transitions: list[Transition]
) -> tuple[Arrays, np.ndarray]:
    """Take the same steps. Each lane keeps its own clock and its own buffers of delays."""
    lanes = [plain_start(opened) for _ in range(LANES)]
    has_edges = ~np.isin(model.geom_type, _ROUND)
    results = []
    touched_edges = np.zeros(len(transitions), bool)
    for index, (lane, before, after) in enumerate(transitions):
        data = lanes[lane]
        for name in STATE:
            setattr(data, name, before[name])
        data.ctrl = after["ctrl"]
        for _ in range(opened.substeps):
            mujoco.mj_step(model, data)
            touched_edges[index] |= has_edges[data.contact.geom].any()
        results.append(_readings(model, data, names))
    return {name: np.array([result[name] for result in results]) for name in names}, touched_edges


def _readings(model: mujoco.MjModel, data: mujoco.MjData, names: list[str]) -> Arrays:
    acted = {name: getattr(data, name).copy() for name in (*ACTED, "sensordata")}
    mujoco.mj_forward(model, data)
    acted["sensordata"] = np.where(sensors_of_forces(model), acted["sensordata"], data.sensordata)
    return {name: np.array(acted.get(name, getattr(data, name))).ravel() for name in names}


def _what_differs(model: mujoco.MjModel, comparison: Comparison) -> str:
    """Name the joints if the motion differs, as the sources then follow from it."""
    counts = {name: flags[~comparison.has_edges].mean(axis=0) for name, flags in comparison.differs.items()}
    often = [name for name, shares in counts.items() if shares.max(initial=0) > _MOST_DIFFERING / 2]
    name = "qvel" if "qvel" in often or not often else often[0]
    if name not in _ELEMENTS:
        return f"MuJoCo's `{name}`"
    elements = owners(model, _ELEMENTS[name])
    worst = counts[name].max()
    labels = [elements.label(i) for i, rows in enumerate(elements.rows) if counts[name][rows].max() >= worst / 2]
    return f"the {elements.noun} {listing(labels)}"


def _explained(message: str, opened: OpenedModel, transitions: list[Transition]) -> Failure:
    """Blame the solver's limits only if C MuJoCo itself moves differently without them."""
    model = opened.model
    limits = {name: getattr(model.opt, name) for name, most in _CONVERGED.items() if getattr(model.opt, name) < most}
    converged = copy.copy(model)
    for name in limits:
        setattr(converged.opt, name, _CONVERGED[name])
    speeds = [_on_c_mujoco(opened, each, ["qvel"], transitions)[0]["qvel"] for each in (model, converged)]
    if _differs(*speeds).any():
        written = " ".join(f'{name}="{value}"' for name, value in limits.items())
        cause = f"with <option {written}> the solver stops before it has converged, and each engine stops elsewhere"
        return Failure(f"{message}: {cause}", "raise those limits in the model, or leave them out")
    return Failure(message, "the backend treats some part of the model in its own way; use `backend: native`")

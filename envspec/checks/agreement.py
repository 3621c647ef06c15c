"""The check `agreement`: a bare model moves on MJX or Warp as it does on C MuJoCo, and its sources read the same.

The backend plays some episodes, and `checks.reference` takes each of their steps again from the same state.
"""

import copy
import itertools
from collections.abc import Iterator
from operator import itemgetter

import mujoco
import numpy as np

from envspec.arrays import tree_map
from envspec.checks import jax_env
from envspec.checks.probe import LANES, STEPS, Case, Check, Probe
from envspec.checks.reference import Arrays, Reference, Transition, on_c_mujoco
from envspec.checks.verdicts import Failure
from envspec.engines.jax.runner import JaxRunner
from envspec.engines.rollout import play
from envspec.errors import listing
from envspec.kinds.mujoco.mjx import STATE
from envspec.kinds.mujoco.opened import OpenedModel
from envspec.physics.coverage import ignored_sensors
from envspec.physics.elements import owners
from envspec.plan.plan import Plan
from envspec.spec.variants import Variant

_TOLERANCE = 1e-3  # of the largest size that a value has in the rollout
_SMALLEST_SIZE = 0.05  # of the largest in its array, so that the rounding of a value near zero is no difference
_MOST_DIFFERING = 0.05  # the share of steps that may differ, as when a contact begins a physics step later
# The same for steps in which the solver has not converged. MJX iterates as C MuJoCo does, and Warp in its own way.
_MOST_UNCONVERGED = {"mjx": _MOST_DIFFERING, "warp": 0.002}
_CONVERGED = {"iterations": 100, "ls_iterations": 50}  # MuJoCo's defaults
_ELEMENTS = {"qpos": "qpos", "qvel": "dof", "sensordata": "sensor_data"}


def agreement(probe: Probe) -> str:
    """Require that the backend steps as C MuJoCo does, for each model that the spec makes."""
    variants = probe.program.training_and_variants
    one_for_each_model = {probe.program.env_key(variant): variant for variant in reversed(variants)}
    found = {variant.name: _judge(probe, variant) for variant in one_for_each_model.values()}
    return found[probe.program.training.name]


CHECKS: dict[str, Check] = jax_env.CHECKS | {"agreement": agreement}
"""The checks of a bare model on MJX and Warp, by their names, in order."""


def _judge(probe: Probe, variant: Variant) -> str:
    opened = probe.program.opened_env(variant)
    assert isinstance(opened, OpenedModel)
    backend = str(opened.recipe.env.backend)
    transitions = list(_transitions(probe, variant))
    if not transitions:
        return "not judged, as no episode got through its first step"

    reference = on_c_mujoco(opened, opened.model, transitions)
    differences = _differences(opened, transitions, reference)
    differs = np.column_stack(list(differences.values())).any(axis=1)
    steps = (~reference.may_differ).any(axis=1).sum()
    where = "" if variant.training else f" of {variant.name}"
    message = f"{backend} differs from C MuJoCo in {differs.sum()} of {steps} steps{where}"

    is_unconverged = _is_unconverged(opened, transitions, reference.arrays["qvel"])
    if (differs & is_unconverged).sum() > _MOST_UNCONVERGED[backend] * steps:
        written = " ".join(f'{name}="{value}"' for name, value in _low_limits(opened.model).items())
        cause = f"with <option {written}> the solver stops before it has converged, and each engine stops elsewhere"
        raise Failure(f"{message}: {cause}", "raise those limits in the model, or leave them out")
    if differs.sum() > _MOST_DIFFERING * steps:
        hint = "it treats some part of the model in its own way; use `backend: native`"
        raise Failure(f"{message}, in {_what_differs(opened.model, differences)}", hint)

    message = f"{backend} steps and reads as C MuJoCo does in {steps - differs.sum()} of {steps} steps"
    left_out = reference.may_differ.any(axis=1).sum()
    if left_out:
        message += f"; contacts that each engine places in its own way leave bodies unjudged in {left_out} steps"
    return message


def _transitions(probe: Probe, variant: Variant) -> Iterator[Transition]:
    """Play the nominal model from drawn starts, without pushes or latency."""
    case = Case(variant).holding({address: None for address in variant.addresses() if address[0] != "start"})
    plan = probe.plan(case)
    runner = probe.runner_for(variant)
    assert isinstance(runner, JaxRunner)
    lanes = runner.reset(plan, probe.seed, np.arange(LANES))
    before = runner.physics(lanes, STATE)
    for rollout, step in itertools.islice(play(runner, plan, probe.actor(case, plan), lanes), STEPS):
        after = runner.physics(rollout.lanes, STATE) | _derived_channels(plan, runner.trace())
        is_sound = ~step.outcome.faults["nan"] & ~step.outcome.faults.get("overflow", np.False_)
        for lane in np.flatnonzero(step.running & is_sound).tolist():
            yield Transition(lane, *tree_map(itemgetter(lane), (before, after)))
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


def _differences(opened: OpenedModel, transitions: list[Transition], reference: Reference) -> Arrays:
    """For each array, whether each of its values differs in each step, where it must not."""
    expected = reference.arrays
    found = {name: np.array([transition.after[name] for transition in transitions]) for name in expected}
    differences = {name: _differs(found[name], expected[name]) for name in expected}

    # A contact that may differ excuses the speeds of its own island, and all the other arrays of its step.
    in_step = reference.may_differ.any(axis=1, keepdims=True)
    for name, flags in differences.items():
        flags &= ~reference.may_differ if name == "qvel" else ~in_step

    if "sensordata" in differences:  # a spec cannot read the sensors that the backend ignores, so they do no harm
        ignored = ignored_sensors(opened.require_simulator("the kind mujoco").backend, opened.model)
        differences["sensordata"] &= ~np.repeat(ignored, opened.model.sensor_dim)
    return differences


def _differs(found: np.ndarray, expected: np.ndarray) -> np.ndarray:
    sizes = np.abs(expected).max(axis=0)
    sizes = np.maximum(sizes, _SMALLEST_SIZE * sizes.max(initial=0.01))
    return np.abs(found - expected) > _TOLERANCE * sizes


def _low_limits(model: mujoco.MjModel) -> dict[str, int]:
    limits = {name: getattr(model.opt, name) for name in _CONVERGED}
    return {name: limit for name, limit in limits.items() if limit < _CONVERGED[name]}


def _is_unconverged(opened: OpenedModel, transitions: list[Transition], speeds: np.ndarray) -> np.ndarray:
    """Mark the steps in which C MuJoCo itself would reach other speeds without the model's limits on the solver."""
    converged = copy.copy(opened.model)
    for name in _low_limits(opened.model):
        setattr(converged.opt, name, _CONVERGED[name])
    converged_speeds = on_c_mujoco(opened, converged, transitions).arrays["qvel"]
    return np.asarray(_differs(speeds, converged_speeds).any(axis=1))


def _what_differs(model: mujoco.MjModel, differences: Arrays) -> str:
    """Name the joints if the motion differs, as the sources then follow from it."""
    shares = {name: flags.mean(axis=0) for name, flags in differences.items() if flags.any()}
    name = max(shares, key=lambda name: shares[name].max())
    if "qvel" in shares and shares["qvel"].max() >= shares[name].max() / 2:
        name = "qvel"
    if name not in _ELEMENTS:
        return f"MuJoCo's `{name}`"
    elements = owners(model, _ELEMENTS[name])
    is_frequent = shares[name] >= shares[name].max() / 2
    labels = [elements.label(index) for index, rows in enumerate(elements.rows) if is_frequent[rows].any()]
    return f"the {elements.noun} {listing(labels)}"

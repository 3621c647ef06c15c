"""Plays one lane of the training env with its disturbances off, and shows it as a robot would meet it.

The observations and the controls come from training's own plan and simulation. Nothing here runs the control loop, so
a fault of the loop shows as a difference from this.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import mujoco
import numpy as np

from envspec.compiler.program import Program
from envspec.control_loop import ControlLoop, LoopInput
from envspec.engines.host.runner import HostRunner
from envspec.export.samples import Sensors
from envspec.plan.plan import Plan
from envspec.sections.table import SECTIONS
from envspec.stages.channels import Feed
from envspec.stages.draws import Draws
from envspec.stages.observer import ObservationState, Observer, TermKey, stacked
from envspec.stages.simulation import Control
from envspec.stages.stage import Stage
from envspec.stats.statistics import Stats, normalize, on_host
from envspec.tracing.tracer import untraced
from envspec.types import Array, Namespace

_NO_GROUP = ""


class Frame(NamedTuple):
    """What the env shows at one step, without a batch axis."""

    sensors: Sensors  # with all their digits
    groups: dict[str, np.ndarray]  # what training makes of them, for the groups that the policy reads
    mask: np.ndarray | None  # None if the spec has none


class TrainingEnv:
    """One lane of the training env, which the caller must close.

    The host engine runs it, whatever its kind, so that it computes in float64. If it `is_bare_model`, it takes any
    action, also outside the policy's `action_space`.
    """

    def __init__(self, program: Program, loop: ControlLoop, stats: Stats) -> None:
        program = _on_c_mujoco(program)
        undisturbed = program.training.child()
        for key, section in SECTIONS.items():
            if not section.stays_in_nominal:
                undisturbed.turn_off((key,))
        plan = program.plan(undisturbed)

        self._loop = loop
        self._stats = on_host(stats)
        self._seen: dict[TermKey, Array] = {}
        self._sent: list[Any] = []
        self._plan = self._with_taps(plan)
        self._opened = program.opened_env(program.training)
        self._runner = HostRunner(self._plan, self._opened, 1)
        self.action_space = plan.wiring.action_space
        self.is_bare_model = self._opened.is_bare_model

    def reset(self, seed: int) -> Frame | None:
        """Start an episode. Returns None if its start is not finite."""
        self._state = self._runner.reset(self._plan, seed, np.arange(1))
        return None if self._state.episode.invalid_start[0] else self._frame()

    def step(self, action: np.ndarray) -> tuple[np.ndarray | None, Frame | None]:
        """Return the control that took effect (None if the step was refused) and the next frame (None at the end)."""
        self._state, outcome = self._runner.step(self._state, np.ones(1, bool), action[None])
        if outcome.unpaid[0]:
            return None, None
        has_ended = outcome.terminated[0] or outcome.truncated[0]
        return self._applied(), None if has_ended else self._frame()

    def close(self) -> None:
        """Release the env."""
        self._runner.close()

    def _with_taps(self, plan: Plan) -> Plan:
        """Let the plan also gather the loop's inputs, and note them and the env's action as they pass."""
        taps = {(_NO_GROUP, name): _feeds_of(plan, given) for name, given in self._loop.inputs().items()}
        return replace(
            plan,
            wiring=replace(plan.wiring, feeds=plan.wiring.feeds | taps),
            observer=_NotingObserver(plan.observer.groups, plan.observer.stages, self._seen),
            stages=plan.stages | {"export": _NotingStage(self._sent)},
            on_nan="terminate",
        )

    def _frame(self) -> Frame:
        episode = self._state.episode
        inputs = self._loop.inputs()
        sensors = {name: np.array(self._seen[_NO_GROUP, name], float).reshape(inputs[name].shape) for name in inputs}
        groups = normalize(np, self._stats, stacked(np, self._loop.shown, episode.observations))
        mask = None if episode.action_mask is None else np.array(episode.action_mask[0])
        return Frame(sensors, {name: np.array(values[0]) for name, values in groups.items()}, mask)

    def _applied(self) -> np.ndarray:
        """The env's last action. Where that is a model's controls, it is what MuJoCo's own clipping leaves of them."""
        robot = self._loop.layout.robot
        if self.is_bare_model:
            controls = self._runner.attribute("data")[0].ctrl
        elif robot and robot.acts_on_controls:
            controls = self._sent[-1][0]
        else:
            return np.array(self._sent[-1][0])
        model = self._opened.require_simulator("the controls").model
        if model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_CLAMPCTRL.value:
            return np.array(controls)
        return np.where(model.actuator_ctrllimited, np.clip(controls, *model.actuator_ctrlrange.T), controls)


@dataclass(frozen=True)
class _NotingObserver(Observer):
    seen: dict[TermKey, Array]

    def observe(
        self, xp: Namespace, state: ObservationState | None, inputs: Mapping[TermKey, Array], draws: Draws
    ) -> ObservationState:
        self._note(inputs)
        return super().observe(xp, state, inputs, draws)

    @untraced
    def _note(self, inputs: Mapping[TermKey, Array]) -> None:
        self.seen.update(inputs)


@dataclass(frozen=True)
class _NotingStage(Stage[None]):
    sent: list[Any]

    def before_step(
        self, xp: Namespace, state: None, control: Control, step_count: Array, draws: Draws
    ) -> tuple[None, Control]:
        self._note(control.action)
        return None, control

    @untraced
    def _note(self, action: object) -> None:
        self.sent.append(action)


def _on_c_mujoco(program: Program) -> Program:
    """A bare model has the same observations and controls on every backend, and this one has nothing to compile."""
    if not program.opened_env(program.training).is_bare_model or program.spec.env.backend == "native":
        return program
    env = program.spec.env.model_copy(update={"backend": "native"})
    return Program(replace(program.document, spec=program.spec.model_copy(update={"env": env})))


def _feeds_of(plan: Plan, given: LoopInput) -> tuple[Feed, ...]:
    wiring = plan.wiring
    if not given.source:
        group, term = given.terms[0]
        return wiring.feeds[group.name, term.name]
    if wiring.signals and given.source in wiring.signals.feeds:
        return wiring.signals.feeds[given.source]
    return (Feed(given.source, slice(None)),)

"""The two stages that a session adds to an evaluation's plan. Neither changes an episode in which nobody pushes."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from envspec.expressions.evaluation import evaluate
from envspec.physics.backends import BRAX_OWN
from envspec.plan.plan import Plan
from envspec.sections.base.binding import Binding
from envspec.sections.pushes.model import FORCE
from envspec.sections.signals.binding import BoundSignals
from envspec.stages.channels import BoundFormulas, Channels, gather
from envspec.stages.draws import Draws
from envspec.stages.simulation import Control, SimOutput
from envspec.stages.stage import Stage
from envspec.types import Array, Namespace

HAND = "hand"
PROBE = "probe"


class Shove(NamedTuple):
    """Six numbers for each of the plan's pushed bodies, and the step at which they stop acting."""

    force: Array
    end: Array


@dataclass(frozen=True)
class HandStage(Stage[Shove]):
    """Adds the force that the session has put into its state. The bodies that the spec itself pushes come first."""

    bodies: int

    def after_reset(self, xp: Namespace, output: SimOutput, number: Array, draws: Draws) -> tuple[Shove, SimOutput]:
        lanes = len(number)
        return Shove(xp.zeros((lanes, self.bodies, 6), np.float32), xp.zeros(lanes, np.int32)), output

    def before_step(
        self, xp: Namespace, state: Shove, control: Control, step_count: Array, draws: Draws
    ) -> tuple[Shove, Control]:
        force = xp.where((step_count < state.end)[:, None, None], state.force, 0)
        of_spec = control.pushes.get(FORCE.key)
        if of_spec is not None:
            count = of_spec.shape[1]
            force = xp.concatenate([force[:, :count] + of_spec, force[:, count:]], axis=1)
        return state, control._replace(pushes=control.pushes | {FORCE.key: force})


class Readings(NamedTuple):
    """Each signal as the latest observation would show it, by its name as a source, and the memory of `previous`."""

    values: dict[str, Array]
    memory: Array | None


@dataclass(frozen=True, eq=False)
class ProbeStage(Stage[Readings | None]):
    """Computes every signal, also those that nothing else reads."""

    signals: BoundFormulas

    def before_observation(
        self, xp: Namespace, state: Readings | None, channels: Channels, draws: Draws
    ) -> tuple[Readings, Channels]:
        formulas = self.signals.formulas
        inputs = {name: gather(xp, self.signals.feeds[name], channels) for name in formulas.inputs}
        memory = state.memory if state else None
        return Readings(*evaluate(xp, formulas, inputs, memory, len(channels["time"]))), channels


def movable_bodies(binding: Binding) -> list[int]:
    """List the bodies that a force can move. Some envs and backends have none."""
    simulator = binding.opened_env.simulator
    if not simulator or simulator.backend in BRAX_OWN:
        return []
    model = simulator.model
    return np.flatnonzero(model.body_dofnum[model.body_weldid]).tolist()


def with_own_stages(plan: Plan, binding: Binding) -> Plan:
    """Add a probe of the signals, the commands and the action to a plan, and a hand if there is a body to push."""
    outputs = {f"signal.{name}": name for name in binding.spec.signals}
    outputs |= {f"command.{name}": name for name in binding.spec.commands}
    signals = binding.section(BoundSignals).formulas(outputs | {"action": "action"})
    assert signals
    wiring = replace(plan.wiring, stage_channels=plan.wiring.stage_channels | signals.channels)
    plan = replace(plan, wiring=wiring, stages=plan.stages | {PROBE: ProbeStage(signals)})

    bodies = list(dict.fromkeys([*plan.pushed_bodies.get(FORCE.key, ()), *movable_bodies(binding)]))
    if not bodies:
        return plan
    stages = plan.stages | {HAND: HandStage(len(bodies))}
    return replace(plan, stages=stages, pushed_bodies=plan.pushed_bodies | {FORCE.key: bodies})

"""Plays the episodes of one variant, one step at a time, and lets the user reach into them.

While nothing is held and nobody pushes, each episode is the one that has its number in an evaluation's episodes.csv.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from envspec.engines.base import Lineup, RunnerState
from envspec.episodes.record import StepRecord
from envspec.episodes.sampling import UNPINNED
from envspec.evaluation.acting import Acting
from envspec.evaluation.playing import Player, shown_period
from envspec.pipeline import Pipeline, compiled_spec
from envspec.play.curves import Curves
from envspec.play.pictures import Pictures
from envspec.play.sliders import Sliders
from envspec.play.stages import HAND, Shove, movable_bodies, with_own_stages
from envspec.sections.commands.model import CommandsSection
from envspec.sections.commands.stage import CommandState
from envspec.sections.objective.model import ENDED_PREFIX
from envspec.sections.pushes.model import FORCE
from envspec.spec.nodes import Address

PUSH_SECONDS = 0.1
_RUNNING = np.ones(1, bool)
_FAULTS = {"nan": "a NaN or an infinity", "illegal_action": "an illegal action", "empty_mask": "an empty mask"}


class Ending(NamedTuple):
    """How an episode has turned out. `cause` is in words."""

    episode: int
    cause: str
    length: int
    episode_return: float


class Session:
    """One lane of a variant, with a policy. It must be started, and closed.

    Attributes:
        period: The seconds that a step stands for.
        bodies: Those that can be pushed.
        held: The value of each slider that is held. The others follow the variant's draws.
        number: The episode's number.
        starts: How often an episode has been started, also the same one again.
        ending: How the episode has ended, or None while it goes on.
    """

    state: RunnerState
    curves: Curves

    def __init__(self, pipeline: Pipeline, variant: str, player: Player, seed: int) -> None:
        compiled = compiled_spec(pipeline)
        self.pipeline = pipeline
        self.variant = compiled.program.variant(variant)
        self.binding = compiled.program.binding(self.variant)
        self.player = player
        self.seed = seed
        self.period = shown_period(pipeline.layout.period_us)
        self.bodies = movable_bodies(self.binding)

        self._sliders = Sliders(compiled.program, self.variant)
        self.sliders = self._sliders.by_address
        self.held: dict[Address, float] = {}
        self._plan = with_own_stages(self._sliders.plan({}), self.binding)
        self._values = self._plan.values
        self.pictures = Pictures(compiled.engine, self._plan, self.binding.opened_env)
        self._runner = self.pictures.runner

        self.number = 0
        self.starts = 0
        self.ending: Ending | None = None

    @property
    def steps(self) -> int:
        """The steps that the episode has taken."""
        return int(self.state.episode.step_count[0])

    @property
    def episode_return(self) -> float:
        return float(self.state.episode.episode_return[0])

    @property
    def pushed(self) -> tuple[int, np.ndarray] | None:
        """The body and the force of a `push` that has yet to end."""
        shove = self.state.episode.stage_states.get(HAND)
        if shove is None or self.steps >= shove.end[0] or not shove.force.any():
            return None
        row = int(np.abs(shove.force[0]).sum(axis=1).argmax())
        return self._plan.pushed_bodies[FORCE.key][row], shove.force[0, row, :3]

    def start(self, number: int) -> None:
        """Start an episode. One that lies within a trial depends on the earlier ones, so the trial starts over."""
        self.number = number - number % self._plan.trial
        self._acting = Acting(self.player, self._plan, self._runner.policy_xp, 1, 1)
        self._acting.forget_all()
        self._begin(None)

    def next_episode(self) -> None:
        """Leave the episode, also if it has not ended, and start the one after it."""
        if (self.number + 1) % self._plan.trial == 0:
            self.start(self.number + 1)
            return
        self.number += 1
        self._begin(self.state)

    def step(self) -> None:
        """Let the policy act once, in an episode that has not ended."""
        action = self._acting.act(self.state.episode, _RUNNING)
        self.state, record = self._runner.step(self.state, _RUNNING, action)
        self.curves.add(self.state.episode, record)
        if record.done[0]:
            self.ending = Ending(self.number, self._cause(record), self.steps, self.episode_return)

    def hold(self, address: Address, value: float) -> None:
        """Hold a slider. Unless its setting is drawn at each step, the episode starts again, with its other draws."""
        self.held = self._sliders.with_held(self.held, address, value)
        self._apply([address])

    def release(self, addresses: Iterable[Address]) -> None:
        """Let some sliders follow the variant's draws again. A command keeps its value until it is next drawn."""
        released = [address for address in addresses if self.held.pop(address, None) is not None]
        if released:
            self._apply(released)

    def value(self, address: Address) -> float:
        """Find where a slider stands. Where a setting has several draws, that is their mean."""
        slider = self.sliders[address]
        distribution = self.variant.distribution(address)
        episode = self.state.episode
        if address in self.held:
            return self.held[address]
        if slider.is_command:
            commands = self._plan.stages[CommandsSection.key].first_draws(episode.stage_states[CommandsSection.key])
            return float(commands[".".join(address)][0])
        if distribution is None:
            return slider.nominal
        if slider.noise:
            return slider.noise[1]
        if slider.is_live:
            return float(np.mean(distribution.typical_range))
        return float(episode.draws.columns[0, self._plan.episode_draws.columns[address]].mean())

    def push(self, body: int, force: np.ndarray) -> None:
        """Push a body's centre of mass with so many newtons along the world's axes, for about `PUSH_SECONDS`."""
        bodies = self._plan.pushed_bodies[FORCE.key]
        forces = np.zeros((1, len(bodies), 6), np.float32)
        forces[0, bodies.index(body), :3] = force
        end = self.steps + max(1, round(PUSH_SECONDS / self.period))
        self._intervene({HAND: Shove(forces, np.array([end], np.int32))})

    def close(self) -> None:
        self._runner.close()

    def _lineup(self) -> Lineup:
        lane, number = divmod(self.number, self._plan.trial)
        return Lineup(self._values, self.seed, np.array([lane]), np.array([number]), np.full(1, UNPINNED, np.int32))

    def _begin(self, earlier: RunnerState | None) -> None:
        self.state = self._runner.start(self._plan, self._lineup(), earlier, _RUNNING)
        if not self.starts:
            self.curves = Curves(self.binding, self.state.episode)
        self.curves.clear()
        self.starts += 1
        self.ending = None

    def _apply(self, changed: list[Address]) -> None:
        self._values = self._sliders.plan(self.held).values
        if not all(self.sliders[address].is_live for address in changed):
            self.start(self.number)
            return

        commands = dict(self.state.episode.stage_states.get(CommandsSection.key, {}))
        for address in changed:
            if address[0] == CommandsSection.key and address in self.held:
                channel = f"command.{address[1]}"
                commands[channel] = self._obeying(commands[channel], address)
        self._intervene({CommandsSection.key: commands} if commands else {})

    def _obeying(self, command: CommandState, address: Address) -> CommandState:
        """A command would not change until it is next due. It takes a value at once, or draws a new orientation."""
        if not self.sliders[address].is_command:
            return command._replace(next_draw=np.zeros_like(command.next_draw))
        values = np.array(command.values)
        values[0, self.binding.spec.commands[address[1]].names.index(address[-1])] = self.held[address]
        return command._replace(values=values)

    def _intervene(self, stage_states: dict[str, object]) -> None:
        self.state = self._runner.intervene(self._plan, self._lineup(), self.state, stage_states)

    def _cause(self, record: StepRecord) -> str:
        """A fault leaves the step unpaid, and what the objective has computed in it means nothing."""
        faults = [words for name, words in _FAULTS.items() if np.any(record.faults.get(name))]
        terms = record.objective_terms or {}
        named = [name.removeprefix(ENDED_PREFIX) for name in terms if name.startswith(ENDED_PREFIX) and terms[name][0]]
        how = "terminated" if record.terminated[0] else "truncated"
        if faults and record.terminated[0] and (record.unpaid[0] or not named):
            return f"{how} by {' and '.join(faults)}"
        if named:
            return f"{how} by {' and '.join(sorted(named))}"
        if record.truncated[0] and self.steps >= self._values.time_limit:
            return f"{how} by the time limit"
        return f"{how} by the env"

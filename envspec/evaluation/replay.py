"""Plays one episode of an evaluation again, for `envspec replay` and for the report's videos.

The episode has its place in a batch of the evaluation's size, since a network and a JAX env round differently in a
batch of another size, and a walking robot soon makes a large difference of that.
"""

import csv
import io
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import mujoco
import numpy as np

from envspec.arrays import flat, leaves, tree_map
from envspec.compiler.program import Program
from envspec.engines.base import Runner, RunnerState
from envspec.engines.compiled import CompiledSpec
from envspec.engines.host.runner import HostRunner
from envspec.engines.rollout import Transition
from envspec.episodes.lanes import drawn_start
from envspec.errors import EnvspecError, cause_of
from envspec.evaluation.playing import Batches, Played, Player
from envspec.evaluation.requests import Request
from envspec.evaluation.results import Clip, Episodes
from envspec.evaluation.scheduler import Scheduler
from envspec.evaluation.video import Film, Pace
from envspec.kinds.gymnasium.model import model_of
from envspec.physics.rendering import no_opengl
from envspec.physics.sketching import draws_on_cpu, without_effects
from envspec.plan.edits import in_model
from envspec.plan.plan import Plan
from envspec.sections.commands.binding import BoundCommands
from envspec.sections.commands.markers import ghosts_of
from envspec.sources.terrain import scan_points
from envspec.spec.scalars import one_line
from envspec.spec.variants import Variant
from envspec.stages.observer import stacked

_CLIP_WIDTH = 360
_MOST_FRAMES_IN_A_CLIP = 200


class CannotRender(EnvspecError):
    """The env, or this machine, gives no pictures. The episode itself can still be played."""


class Replayed(NamedTuple):
    """One episode that was played again, as a batch of one, with its steps if those were asked for."""

    played: Played
    steps: list[Transition]


def replay(
    compiled: CompiledSpec,
    variant: Variant,
    player: Player,
    batches: Batches,
    episode: int,
    film: Film | None = None,
    keeps_steps: bool = False,
) -> Replayed:
    """Play the episode that has this number in episodes.csv. A film that can get no pictures raises `CannotRender`."""
    plan = compiled.program.family_plan(variant)
    lane, number = divmod(episode, plan.trial)
    row = lane % batches.lanes
    if film and compiled.program.opened_env(variant).simulator and not is_drawn_from_poses(compiled, variant):
        draws_on_cpu()  # its first call takes OpenGL's context, and must not take that of an env
    with compiled.runners(batches.lanes, renders=film is not None) as runner_for:
        if film and compiled.engine.is_pure and not compiled.program.opened_env(variant).simulator:
            raise CannotRender("on a JAX kind, only an env with a MuJoCo model can be rendered")
        try:
            runner = runner_for(variant)
        except EnvspecError as error:
            if not film:
                raise
            raise CannotRender(f"the env cannot be made with render_mode rgb_array: {error}") from error

        camera = _Camera(compiled.program, variant, runner, film, row) if film else None
        steps = []
        started = 0

        def see(state: RunnerState, step: Transition | None) -> None:
            nonlocal started
            started += step is None
            if started <= number:  # an earlier episode of its trial
                return
            if step and keeps_steps:
                steps.append(tree_map(lambda values: np.array(values[[row]]), step))
            if camera:
                camera.shoot(plan, state, step)

        scheduler = Scheduler(lambda _: nullcontext(runner), batches.lanes, batches.seed, places=batches.lanes)
        ((_, played),) = scheduler.play(player, [Request(plan, np.array([lane]), number + 1)], see=see)
    if isinstance(played, Exception):
        raise played
    return Replayed(tree_map(itemgetter([number]), played), steps)


def clips(
    compiled: CompiledSpec,
    variant: Variant,
    name: str,
    player: Player,
    batches: Batches,
    played: Episodes,
    scores: np.ndarray,
) -> Iterator[Clip]:
    """Film the worst and the median of the episodes that the policy `name` has played of a variant, by score."""
    ranking = np.argsort(scores, kind="stable").tolist()
    for rank, episode in (("worst", ranking[0]), ("median", ranking[len(ranking) // 2])):
        least_stride = math.ceil(played.lengths[episode] / _MOST_FRAMES_IN_A_CLIP)
        pace = Pace.of(compiled.program.layout.period_us, least_stride)
        film = Film(".webm", pace, _CLIP_WIDTH)
        again = replay(compiled, variant, player, batches, episode, film).played.episodes
        develop(film)
        outcome = float(again.returns[0]), int(again.lengths[0])
        yield Clip(variant.name, name, rank, episode, *outcome, pace.speed, film.finish())


def is_drawn_from_poses(compiled: CompiledSpec, variant: Variant) -> bool:
    """Say whether envspec draws the env's pictures itself. Filming then cannot change the episode, nor make it fail."""
    opened = compiled.program.opened_env(variant)
    return opened.simulator is not None and (opened.is_bare_model or compiled.engine.is_pure)


def develop(film: Film) -> None:
    """Draw the poses that a replay has left on a film. It raises `CannotRender` if that fails."""
    with _as_cannot_render():
        film.draw_poses()


@contextmanager
def _as_cannot_render() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = error.__cause__ or error
        if isinstance(cause, mujoco.FatalError):
            raise CannotRender(str(no_opengl(cause))) from None
        raise CannotRender(cause_of(error)) from error


def trace_csv(plan: Plan, steps: Sequence[Transition]) -> str:
    """Write a line for each of an episode's steps.

    It has the reward and the ending, the terms of the spec's objective, the action, and the observation that the policy
    acted on, before normalization.
    """
    layout = plan.layout
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for number, (_, before, action, outcome, _) in enumerate(steps):
        row = {"reward": outcome.reward[0]}
        row["terminated"] = int(outcome.terminated[0])
        row["truncated"] = int(outcome.truncated[0])
        for name, values in (outcome.objective_terms or {}).items():
            if values.dtype == bool:
                row[name] = int(values[0])
            elif outcome.unpaid[0]:  # a NaN or a refused action ends without a reward
                row[name] = np.zeros_like(values)[0]
            else:
                row[name] = values[0]

        actions = [value for part in leaves(action) for value in flat(part)[0]]
        row |= {f"action.{slot}": value for slot, value in zip(layout.actions.slots, actions, strict=True)}
        for group, values in stacked(np, layout.groups, before.observations).items():
            row |= dict(zip([f"obs.{group}.{slot}" for slot in layout.slots(group)], values.ravel(), strict=True))

        if number == 0:
            writer.writerow(["step", *map(one_line, row)])
        writer.writerow([number, *map(str, row.values())])
    return text.getvalue()


class _Camera:
    """Passes one lane's pictures on to a film."""

    def __init__(self, program: Program, variant: Variant, runner: Runner, film: Film, row: int) -> None:
        self._opened = program.opened_env(variant)
        self._scan = partial(scan_points, program.binding(variant).reader.sources_stage())
        self._markers = program.binding(variant).section(BoundCommands).markers
        self._runner = runner
        self._film = film
        self._row = row
        self._fields: dict[str, np.ndarray] | None = None

    def shoot(self, plan: Plan, state: RunnerState, step: Transition | None) -> None:
        """Add a frame, if one is due or the episode has ended. `step` is None after the reset."""
        has_ended = step is not None and step.outcome.done[self._row]
        if state.episode.step_count[self._row] % self._film.pace.stride and not has_ended:
            return
        with _as_cannot_render():
            with self._quick_settings():
                picture = self._runner.picture(state, self._row)
            if isinstance(picture, Mapping):
                model = self._opened.require_simulator("rendering").model
                ghosts = ghosts_of(self._markers, state.episode, self._row)
                self._film.add_pose(model, self._drawn_fields(plan, state), picture, ghosts, self._scan)
            elif np.ndim(picture) == 3 and np.shape(picture)[2] == 3:
                self._film.add_image(np.asarray(picture))
            else:
                message = f"the env's render gives {picture!r:.40}, and no RGB image; give it that render_mode"
                raise EnvspecError(message)

    def _quick_settings(self) -> AbstractContextManager[None]:
        """A Gymnasium env draws its own pictures, and takes the settings for them from its MuJoCo model."""
        if isinstance(self._runner, HostRunner) and not self._opened.is_bare_model:
            model = model_of(self._runner.attribute("unwrapped")[self._row])
            if model and draws_on_cpu():
                return without_effects(model)
        return nullcontext()

    def _drawn_fields(self, plan: Plan, state: RunnerState) -> dict[str, np.ndarray]:
        if self._fields is None:
            columns = np.asarray(state.episode.draws.columns)[[self._row]]
            initial = drawn_start(np, plan, columns)
            self._fields = {name: np.asarray(each[0]) for name, each in in_model(initial.fields, plan.edits).items()}
        return self._fields

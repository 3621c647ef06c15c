"""The checks of a Gymnasium env: that it keeps to Gymnasium's rules, and that a neutral draw leaves it as it is."""

import copy
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np

from envspec.arrays import dig, leaves
from envspec.checks import contract
from envspec.checks.probe import LANES, Case, Check, Probe, at_its_ends, differ, first_starts, neutral, one_of_each_form
from envspec.checks.verdicts import Failure
from envspec.engines.host.runner import HostRunner
from envspec.kinds.gymnasium.inputs import Inputs
from envspec.kinds.gymnasium.making import make_env
from envspec.kinds.gymnasium.model import mujoco_of
from envspec.kinds.keys import Wrapper
from envspec.kinds.layers import GymEnv
from envspec.kinds.spaces import SIMPLE_SPACES, SimpleSpace, joined, numbers_in, space_leaves
from envspec.plan.edits import storages_outside_model
from envspec.spec.variants import Variant


class ActionMonitor(gymnasium.Wrapper[object, object, object, object]):
    """A wrapper that records what its env is given and what it shows, and notes where it breaks a rule."""

    def __init__(self, env: GymEnv) -> None:
        super().__init__(env)
        self.notes: dict[str, str] = {}  # the first time that the env changed its action, and that it left its space
        self.calls: list[tuple[Any, np.ndarray]] = []  # what the episode's reset and each step were given, and showed

    def reset(self, **arguments: Any) -> Any:
        self.calls = []
        return self._look_at(arguments, self.env.reset(**arguments))

    def step(self, action: object) -> Any:
        before = copy.deepcopy(action)
        result = self.env.step(action)
        if any(differ(np.asarray(a), np.asarray(b)) for a, b in zip(leaves(before), leaves(action), strict=False)):
            self.notes.setdefault("action", f"{type(self.unwrapped).__name__} changes its action in place")
        return self._look_at(before, result)

    def _look_at(self, given: object, result: Any) -> Any:
        self.calls.append((given, _shown(self.env, result)))
        for path, space in space_leaves(self.observation_space):
            if not isinstance(space, SIMPLE_SPACES):
                continue  # a spec cannot read it
            # A wider dtype is harmless, as the engine casts; and a NaN is another check's finding.
            value = np.asarray(dig(result[0], path))
            if space.dtype is not None and value.dtype.kind == space.dtype.kind == "f":
                value = value.astype(space.dtype)
            if value.dtype.kind in "fiub" and np.isfinite(value).all() and not _is_within(space, value):
                name = joined(("obs", *path))
                message = f"{type(self.unwrapped).__name__} gave {name} = {value!s:.80}, outside {space!s:.120}"
                self.notes.setdefault("spaces", " ".join(message.split()))
        return result


def action_untouched(probe: Probe) -> str:
    """Require that the env does not write to its action. The engine gives it a copy, but other code may not."""
    note = probe.once(_monitor_notes).get("action")
    if note:
        raise Failure(note, "copy the action before writing to it: outside envspec this corrupts the trainer's batch")
    return "the env leaves its action as it is"


def within_spaces(probe: Probe) -> str:
    """Require that observations stay in the env's own space, also at the ends of training's ranges."""
    note = probe.once(_monitor_notes).get("spaces")
    if note:
        raise Failure(note, "widen the env's observation_space, or narrow the term that drives it there")
    return "the env keeps to its observation space"


def global_generators(probe: Probe) -> str:
    """Require that the env does not seed a generator that the trainer and the other lanes share."""
    recipe = probe.program.opened_env(probe.program.training).recipe
    with closing(make_env(recipe)[0]) as env:
        seeded = _generators_seeded_by(lambda: env.reset(seed=probe.seed))
        if seeded:
            message = f"the env's reset sets the global seed of {seeded}, which the trainer and all lanes share"
            raise Failure(message, "call super().reset(seed=seed), and draw only from self.np_random")
    seeded = _generators_seeded_by(lambda: make_env(recipe)[0].close())
    if seeded:
        message = f"making the env sets the global seed of {seeded}, which the trainer and all lanes share"
        raise Failure(message, "remove that call, and draw only from self.np_random")
    return "reset leaves the global seeds alone"


def neutral_draws(probe: Probe) -> str:
    """Require that with every draw neutral, the env gives to the bit what it gives without envspec."""
    for variant in one_of_each_form(probe.program):
        with closing(_monitored_runner(probe, variant)) as runner:
            if not probe.needs_new_envs:  # so that what a real draw leaves behind would show
                list(probe.play(Case(variant), 1, 1, on=runner))
            list(probe.play(neutral(variant), on=runner))
            tasks = probe.program.plan(variant).tasks
            for lane, calls in enumerate(runner.attribute("calls")):
                task = []
                if tasks and tasks.objects:
                    task = [tasks.objects[runner.episode.draws.task[lane]]]  # type: ignore[index]
                step = _first_difference(probe, variant, task, calls)
                if step is not None:
                    hint = "does the env keep something that it derived from an earlier episode's draw?"
                    raise contract.not_neutral(variant, step, "env", hint)
    return "with neutral draws the env steps exactly as the bare env does"


CHECKS: dict[str, Check] = {
    "layout": contract.layout,
    "action": action_untouched,
    "spaces": within_spaces,
    "global-seed": global_generators,
    "seed": contract.seed,
    "reset": contract.reset,
    "neutral": neutral_draws,
}


def _first_difference(
    probe: Probe, variant: Variant, task: list[object], calls: list[tuple[Any, np.ndarray]]
) -> int | None:
    """Make the same calls of a bare env, and return the number of the first whose result differs.

    `task` has the argument of `set_task`, or is empty.
    """
    plan = probe.plan(neutral(variant))
    recipe = probe.program.opened_env(variant).recipe
    fields = first_starts(plan, np.zeros(1, np.uint64)).fields
    nominal = {name: np.asarray(values[0]) for name, values in fields.items()}
    with closing(make_env(recipe)[0]) as env:
        if task:
            env.get_wrapper_attr("set_task")(*task)
        # A function's `nominal` is part of what the env is without any draw.
        Inputs(recipe, storages_outside_model(plan.edits)).give(env, nominal)
        for step, (given, shown) in enumerate(calls):
            result = env.step(given) if step else env.reset(**given)
            if differ(shown, _shown(env, result)):
                return step
    return None


def _shown(env: GymEnv, result: tuple[Any, ...]) -> np.ndarray:
    """The observation, the reward and termination of a step, and MuJoCo's positions and velocities."""
    parts = list(numbers_in(env.observation_space, result[0]))
    if len(result) > 2:  # a step's result, and not a reset's
        parts += result[1:3]
    _, data = mujoco_of(env) or (None, None)
    if data:
        parts += [data.qpos, data.qvel]
    return np.concatenate([np.zeros(0), *map(np.ravel, parts)])


def _is_within(space: SimpleSpace, value: np.ndarray) -> bool:
    cast = value.astype(space.dtype)
    return bool((cast == value).all() and space.contains(cast))


def _monitored_runner(probe: Probe, variant: Variant) -> HostRunner:
    opened = copy.copy(probe.program.opened_env(variant))
    monitor = Wrapper.model_construct(factory=f"{__name__}:{ActionMonitor.__name__}")
    opened.recipe = replace(opened.recipe, wrappers=(*opened.recipe.wrappers, (-1, monitor)))
    return HostRunner(probe.program.family_plan(variant), opened, LANES)


def _monitor_notes(probe: Probe) -> dict[str, str]:
    training = probe.program.training
    with closing(_monitored_runner(probe, training)) as runner:
        for case in (Case(training), *at_its_ends(training).values()):
            list(probe.play(case, on=runner))
        return {kind: note for notes in runner.attribute("notes") for kind, note in notes.items()}


def _generators_seeded_by(call: Callable[[], object]) -> str:
    """The names of the global generators whose next number after the call does not depend on their state before it."""
    found = []
    for attempt in range(2):
        with _global_generators_seeded(attempt) as next_numbers:
            call()
            found.append(next_numbers())
    return " and ".join(name for name, number in found[0].items() if number == found[1].get(name))


@contextmanager
def _global_generators_seeded(seed: int) -> Iterator[Callable[[], dict[str, float]]]:
    """Seed the global generators for a while. Gives a function that draws a number from each, by name."""
    torch = sys.modules.get("torch")
    numpy_state = np.random.get_state()
    python_state = random.getstate()
    torch_state = torch and torch.get_rng_state()
    np.random.seed(seed + 2**31)
    random.seed(seed + 2**31)
    generators: dict[str, Callable[[], float]] = {"NumPy": np.random.random, "Python's random": random.random}
    if torch:
        torch.default_generator.manual_seed(seed + 2**31)
        generators["PyTorch"] = lambda: torch.rand(1).item()
    try:
        yield lambda: {name: draw() for name, draw in generators.items()}
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)
        if torch:
            torch.set_rng_state(torch_state)

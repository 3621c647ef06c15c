"""The checks of a Gymnasium env's manners. The engine protects against both faults; other code may not."""

import copy
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np

from envspec.checks.probe import LANES, Probe, at_its_ends, differ
from envspec.checks.verdicts import Failure
from envspec.engines.host.runner import HostRunner
from envspec.sources.base import joined, space_leaves
from envspec.spec.models import Wrapper
from envspec.stages.arrays import dig, leaves


class Witness(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Notes the first time that the env inside changes its action, and the first that it leaves its space."""

    def __init__(self, env: Any, notes: dict[str, str]) -> None:
        super().__init__(env)
        self.notes = notes

    def reset(self, **arguments: Any) -> Any:
        return self._look_at(self.env.reset(**arguments))

    def step(self, action: Any) -> Any:
        before = copy.deepcopy(action)
        result = self.env.step(action)
        if any(differ(np.asarray(a), np.asarray(b)) for a, b in zip(leaves(before), leaves(action), strict=False)):
            self.notes.setdefault("action", f"{type(self.unwrapped).__name__} changes its action in place")
        return self._look_at(result)

    def _look_at(self, result: Any) -> Any:
        for path, space in space_leaves(self.observation_space):
            # A wider dtype is harmless, as the engine casts; and a NaN is another check's finding.
            value = np.asarray(dig(result[0], path))
            if space.dtype is not None and value.dtype.kind == space.dtype.kind == "f":
                value = value.astype(space.dtype)
            if value.dtype.kind in "fiub" and np.isfinite(value).all() and not _is_within(space, value):
                name = joined(("obs", *path))
                message = f"{type(self.unwrapped).__name__} gave {name} = {value!s:.80}, outside {space!s:.120}"
                self.notes.setdefault("spaces", " ".join(message.split()))
        return result


def _is_within(space: Any, value: np.ndarray) -> bool:
    cast = value.astype(space.dtype)
    return bool((cast == value).all() and space.contains(cast))


def action_untouched(probe: Probe) -> str:
    if note := probe.once(_witnessed).get("action"):
        raise Failure(note, "copy the action before writing to it: outside envspec this corrupts the trainer's batch")
    return "the env leaves its action as it is"


def within_spaces(probe: Probe) -> str:
    if note := probe.once(_witnessed).get("spaces"):
        raise Failure(note, "widen the env's observation_space, or narrow the term that drives it there")
    return "the env keeps to its observation space"


def _witnessed(probe: Probe) -> dict[str, str]:
    program = probe.program
    source = copy.copy(program.source(program.training))
    witness = Wrapper.model_construct(factory=f"{__name__}:{Witness.__name__}", kwargs={"notes": {}})
    source.recipe = replace(source.recipe, wrappers=(*source.recipe.wrappers, (-1, witness)))
    runner = HostRunner(program.family_plan(program.training), source, LANES)
    try:
        for case in (program.training, *at_its_ends(program.training).values()):
            Probe(program, lambda _: runner, probe.seed).recorded(case)
        return {kind: note for notes in runner.attribute("notes") for kind, note in notes.items()}
    finally:
        runner.close()

"""The fixed sets of tasks. They are made here, once, so that both engines and every process get the same."""

import json
import pickle
from typing import Any, NamedTuple

import numpy as np

from envspec.compiler.tables import Entry, draw_table, sampler
from envspec.kinds.base import Source, users_code
from envspec.spec import rules
from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.models import Tasks
from envspec.stages import draws
from envspec.stages.host_random import HOST, lane_keys

_ROUNDS = 50  # of as many candidates as there are tasks: far more than it takes to meet every combination


class TaskSet(NamedTuple):
    train: int
    test: int
    quantiles: dict[tuple[str, ...], np.ndarray]  # by address: (tasks, width)
    objects: list[Any] | None = None


def drawn_tasks(tasks: Tasks, entries: list[Entry]) -> TaskSet:
    """Draw candidates in a fixed order, and keep those whose values are new."""
    assert tasks.train and tasks.test
    rules.require_enough_tasks(tasks, [(entry.distribution.size, entry.width) for entry in entries])
    wanted, table, inverse = tasks.train + tasks.test, draw_table(entries), sampler(entries)
    found: dict[bytes, np.ndarray] = {}
    for first in range(0, _ROUNDS * wanted, wanted):
        uniform = HOST.uniform(lane_keys(tasks.seed, draws.TASKS, first + np.arange(wanted)), table.salts)
        if inverse.whole is not None:  # the middle of its step, so that float32 picks the same one
            uniform = np.where(inverse.whole, (np.floor(uniform * inverse.span) + 0.5) / inverse.span.clip(1), uniform)
        for values, quantiles in zip(draws.sample(HOST, inverse, uniform).astype(np.float32), uniform, strict=True):
            found.setdefault(values.tobytes(), quantiles)
        if len(found) >= wanted:
            return TaskSet(tasks.train, tasks.test, table.split(np.stack(list(found.values())[:wanted])))
    message = f"{wanted} different tasks are wanted, and the terms gave only {len(found)}"
    raise Mistake(Code.TOO_FEW_TASKS, message, "ask for fewer, or widen the ranges", on_key=True)


def listed_tasks(name: str, source: Source, drawn: list[str]) -> TaskSet:
    with users_code(f"calling {name} for two lists of tasks", "from"):
        (train, test), again = (tuple(map(list, source.recipe.find(name)())) for _ in range(2))
        identities = [list(map(_identity, tasks)) for tasks in (train, test, *again)]
        if not (train and test):
            raise Mistake(Code.TOO_FEW_TASKS, "a list of tasks is empty", "return at least one task in each")
        if identities[:2] != identities[2:]:
            hint = "seed it, so that every process gets the same splits"
            raise Mistake(Code.CONFLICT, "the function gives other tasks each time", hint)
        if shared := set(identities[0]) & set(identities[1]):
            raise Mistake(Code.CONFLICT, f"the task {min(shared):.80} is in both splits", "remove it from one")
        source.require_tasks(train + test, drawn)
    return TaskSet(len(train), len(test), {}, train + test)


def _identity(task: Any) -> str:
    def plain(value: Any) -> Any:
        return (
            value.tolist()
            if hasattr(value, "tolist")
            else getattr(value, "__dict__", None) or pickle.dumps(value).hex()
        )

    return json.dumps(json.loads(json.dumps(task, default=plain), parse_int=float), sort_keys=True)

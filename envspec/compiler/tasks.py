"""Makes the fixed sets of tasks. That happens here, once, so that both engines and every process get the same."""

import json
import pickle

import numpy as np

from envspec.episodes.samplers import DrawEntry, make_draw_table, make_sampler
from envspec.episodes.sampling import sample
from envspec.frontend import rules
from envspec.kinds.base import OpenedEnv
from envspec.kinds.recipe import users_code
from envspec.plan.edits import Edit
from envspec.plan.plan import TASKS
from envspec.sections.base.binding import Binding, TaskSet
from envspec.sections.randomize.binding import BoundRandomize
from envspec.sections.table import Tasks
from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.distributions import Distribution
from envspec.spec.nodes import Address

_ROUNDS = 50  # of as many candidates as there are tasks: far more than it takes to meet every combination


def bind_tasks(binding: Binding) -> TaskSet | None:
    """Make a spec's tasks, once its sections are bound. There are none if a term that they need has a mistake."""
    spec = binding.spec
    if not spec.tasks:
        return None
    edits = binding.section(BoundRandomize).edits(binding.training)
    if spec.tasks.source:
        return _listed_tasks(spec.tasks.source, binding.opened_env, edits)
    if {edit.name for edit in edits} != spec.randomize.keys():
        return None

    drawn = {}
    for edit in edits:
        if spec.randomize[edit.name].per == "task":
            drawn[edit.address] = edit.width, binding.training.settings[edit.address].distribution
    return _drawn_tasks(spec.tasks, drawn)


def _drawn_tasks(tasks: Tasks, drawn: dict[Address, tuple[int, Distribution]]) -> TaskSet:
    """Draw candidates in a fixed order, and keep those whose values are new."""
    from envspec.episodes.host_random import HOST, lane_keys  # it imports SciPy, which is a quarter of a build

    assert tasks.train and tasks.test
    rules.require_enough_tasks(tasks, [(distribution.size, width) for width, distribution in drawn.values()])
    entries = [DrawEntry(address, width, distribution) for address, (width, distribution) in drawn.items()]
    table = make_draw_table(entries)
    sampler = make_sampler(entries)
    outcomes = np.array([len(each.outcomes or ()) for width, each in drawn.values() for _ in range(width)])

    wanted = tasks.train + tasks.test
    found: dict[bytes, np.ndarray] = {}
    for first in range(0, _ROUNDS * wanted, wanted):
        uniform = HOST.uniform(lane_keys(tasks.seed, TASKS, first + np.arange(wanted)), table.salts)
        # A discrete draw moves to the middle of its outcome's share, so that float32 picks the same outcome.
        uniform = np.where(outcomes > 0, (np.floor(uniform * outcomes) + 0.5) / outcomes.clip(1), uniform)
        for values, quantiles in zip(sample(HOST, sampler, uniform).astype(np.float32), uniform, strict=True):
            found.setdefault(values.tobytes(), quantiles)
        if len(found) >= wanted:
            chosen = np.stack(list(found.values())[:wanted])
            return TaskSet(tasks.train, tasks.test, {key: chosen[:, columns] for key, columns in table.columns.items()})
    message = f"{wanted} different tasks are wanted, and the terms gave only {len(found)}"
    raise Mistake(Code.TOO_FEW_TASKS, message, "ask for fewer, or widen the ranges", on_key=True)


def _listed_tasks(name: str, opened: OpenedEnv, edits: list[Edit]) -> TaskSet:
    """Call the user's function, twice, to see that every process will get the same two lists."""
    with users_code(f"calling {name} for two lists of tasks", "from"):
        first = [list(tasks) for tasks in opened.recipe.find(name)()]
        again = [list(tasks) for tasks in opened.recipe.find(name)()]
        train, test = first
        identities = [list(map(_identity, tasks)) for tasks in (train, test, *again)]
        if not (train and test):
            raise Mistake(Code.TOO_FEW_TASKS, "a list of tasks is empty", "return at least one task in each")
        if identities[:2] != identities[2:]:
            hint = "seed it, so that every process gets the same splits"
            raise Mistake(Code.CONFLICT, "the function gives other tasks each time", hint)
        shared = set(identities[0]) & set(identities[1])
        if shared:
            raise Mistake(Code.CONFLICT, f"the task {min(shared):.80} is in both splits", "remove it from one")
        opened.require_tasks(train + test, edits)
    return TaskSet(len(train), len(test), {}, train + test)


def _identity(task: object) -> str:
    """A text that is equal for equal tasks, whatever objects they are made of."""

    def plain(value: object) -> object:
        if hasattr(value, "tolist"):
            return value.tolist()
        return getattr(value, "__dict__", None) or pickle.dumps(value).hex()

    data = json.loads(json.dumps(task, default=plain), parse_int=float)  # so that 1 and 1.0 are the same
    return json.dumps(data, sort_keys=True)

"""One variant of a bound spec to a `Plan`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from envspec.compiler.binding import Binding
from envspec.compiler.tables import Entry, draw_table, sampler
from envspec.plan.plan import NO_LIMIT, BoundPush, BoundTasks, DrawTable, Edit, Plan, Rewards, Values
from envspec.spec.distributions import Distribution, Normal
from envspec.spec.models import Spec
from envspec.spec.nodes import Address
from envspec.spec.variants import NEUTRAL, Variant

_ZERO, _ONE = Distribution.constant(0.0), Distribution.constant(1.0)
_STANDARD_NORMAL = Distribution.model_construct(normal=Normal.model_construct())
_PER_EPISODE = ("bias", "delay")


class Needs(NamedTuple):
    """The stages that some variants use. Plans with equal needs differ only in their `values`."""

    addresses: frozenset[Address]
    delays: dict[Address, int]
    room_for_choices: int | None

    @classmethod
    def of(cls, variants: Sequence[Variant], shared: bool) -> "Needs":
        tables = [{a: s.distribution for a, s in variant.settings.items() if s.on} for variant in variants]
        delays: dict[Address, int] = {}
        for table in tables:
            for address, distribution in table.items():
                if address[0] != "randomize" and address[-1] == "delay":
                    delays[address] = max(delays.get(address, 0), int(distribution.range[1]))
        room = max(sum(len(distribution.choice or ()) for distribution in table.values()) for table in tables) + 1
        return cls(frozenset().union(*tables), delays, room if shared else None)


def make_plan(spec: Spec, binding: Binding, variant: Variant, needs: Needs) -> Plan:
    terms = binding.edits(variant)
    edits = tuple(edit for edit in terms if ("randomize", edit.name) in needs.addresses)
    pushes = tuple(push for push in binding.pushes(variant) if ("pushes", push.name, push.kind) in needs.addresses)
    entries = [entry for push in pushes for entry in _push_entries(push, variant)]
    entries += _signal_entries(binding, variant, needs)
    each_step = [entry for entry in entries if entry.address[-1] not in _PER_EPISODE]
    once = [Entry(("randomize", edit.name), edit.width, _term_draw(edit, binding, variant)) for edit in terms]
    once += [entry for entry in entries if entry.address[-1] in (*_PER_EPISODE, "every")]

    declared = variant.randomize
    lasting = [entry.address[0] == "randomize" and declared[entry.address[1]].per == "env" for entry in once]
    episode_draws = draw_table(once)
    tasks = _tasks(spec, binding, episode_draws)
    split = tasks.split(variant.split) if tasks else range(0)
    values = Values(
        episode=sampler(once, needs.room_for_choices),
        step=sampler(each_step, needs.room_for_choices),
        enabled=np.array([bool(variant.distribution(("randomize", edit.name))) for edit in edits], bool),
        length=episode_length(spec, binding, variant) or NO_LIMIT,
        first_task=split.start,
        task_count=len(split),
    )
    normalize = spec.rewards.normalize
    rewards = Rewards(spec.rewards.scale, (normalize.gamma, normalize.clip) if normalize else None)
    return Plan(
        name=variant.name,
        training=variant.training,
        wiring=binding.wiring,
        values=values,
        episode_draws=episode_draws,
        step_draws=draw_table(each_step),
        per_lane=np.repeat(lasting, [entry.width for entry in once]) if any(lasting) else None,
        params=tuple(edit.name for edit in terms),
        edits=edits,
        pushes=pushes,
        delays=needs.delays,
        tasks=tasks,
        rewards=rewards if variant.training and not needs.room_for_choices else Rewards(),
        action_repeat=spec.episode.action_repeat,
        on_nan=spec.episode.on_nan,
    )


def episode_length(spec: Spec, binding: Binding, variant: Variant) -> int | None:
    limit = binding.source.limit
    return variant.length or (max(1, limit // spec.episode.action_repeat) if limit else binding.source.default_length)


def _term_draw(edit: Edit, binding: Binding, variant: Variant) -> Distribution | np.ndarray:
    if distribution := variant.distribution(("randomize", edit.name)):
        return distribution
    if edit.operation in NEUTRAL:
        return Distribution.constant(NEUTRAL[edit.operation])
    nominal = binding.source.nominal(edit.field).ravel()[edit.cells] * edit.sign
    return nominal.mean(keepdims=True) if edit.shared else nominal


def _push_entries(push: BoundPush, variant: Variant) -> list[Entry]:
    components = len(push.bodies) * len(push.axes)
    parts = [
        (push.kind, len(push.bodies) if push.random_direction else components, _ZERO),
        ("every", 1, _ONE),
        ("duration", 1, _ONE),
    ]
    parts += [("direction", components, _STANDARD_NORMAL)] * push.random_direction
    addressed = [(("pushes", push.name, key), width, default) for key, width, default in parts]
    return [Entry(address, width, variant.distribution(address) or default) for address, width, default in addressed]


def _signal_entries(binding: Binding, variant: Variant, needs: Needs) -> list[Entry]:
    """The noise, bias, delay and dropout of observations and actions."""
    layout = binding.wiring.layout
    widths: dict[Address, int] = {
        ("observations", g.name, term.name): term.width for g in layout.groups for term in g.terms
    }
    widths["actions",] = len(layout.actions.slots)
    entries = []
    for address in sorted(address for address in needs.addresses if address[0] in ("observations", "actions")):
        distribution = variant.distribution(address) or _ZERO
        if address[-1] == "dropout":  # the stage drops a term when this reaches one
            distribution = Distribution.model_construct(uniform=(distribution.range[0], distribution.range[0] + 1))
        entries.append(Entry(address, widths[address[:-1]] if address[-1] in ("noise", "bias") else 1, distribution))
    return entries


def _tasks(spec: Spec, binding: Binding, table: DrawTable) -> BoundTasks | None:
    if not (spec.tasks and (found := binding.tasks)):
        return None
    quantiles = np.full((found.train + found.test, len(table.salts)), -1.0)
    for address, values in found.quantiles.items():
        quantiles[:, table.columns[address]] = values
    return BoundTasks(found.train, found.test, spec.tasks.episodes, quantiles, found.objects)

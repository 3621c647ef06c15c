"""Makes the plan of one variant. Each bound section adds its own draws and its own stage to a draft."""

import numpy as np

from envspec.episodes.samplers import make_draw_table, make_sampler
from envspec.plan.plan import EVAL, NO_LIMIT, TRAIN, BoundTasks, Plan
from envspec.plan.values import DrawParameters
from envspec.sections.base.binding import Binding
from envspec.sections.base.draft import PlanDraft, UsedSettings
from envspec.spec.variants import Variant
from envspec.stages.draws import DrawTable


def make_plan(binding: Binding, variant: Variant, used: UsedSettings) -> Plan:
    """Make the plan of a variant or of training, with code for the settings that are `used`."""
    draft = PlanDraft(used)
    for section in binding.sections.values():
        section.add_to_plan(draft, variant)
    assert draft.observer

    once = draft.entries["episode"]
    each_step = draft.entries["step"]
    episode_draws = make_draw_table(once)
    tasks = _plan_tasks(binding, episode_draws)
    split = tasks.split(variant.split) if tasks else range(0)
    per_lane = None
    if draft.lasting:
        per_lane = np.array([entry.address in draft.lasting for entry in once for _ in range(entry.width)], bool)

    return Plan(
        name=variant.name,
        stream=TRAIN if variant.training else EVAL,
        updates_stats=variant.training,
        wiring=binding.wiring,
        values=DrawParameters(
            episode=make_sampler(once, used.room) if once else None,
            step=make_sampler(each_step, used.room) if each_step else None,
            time_limit=binding.episode_length(variant) or NO_LIMIT,
            first_task=split.start,
            task_count=len(split),
        ),
        episode_draws=episode_draws,
        step_draws=make_draw_table(each_step),
        per_lane=per_lane,
        params={name: _columns_of(episode_draws, draft, name) for name in draft.params},
        param_labels=draft.param_labels,
        edits=draft.edits,
        nominal=draft.nominal,
        pushed_bodies=draft.pushed_bodies,
        stages=draft.stages,
        observer=draft.observer,
        tasks=tasks,
        rewards=draft.rewards,
        action_repeat=binding.spec.episode.action_repeat,
        on_nan=binding.spec.episode.on_nan,
        curriculum=draft.curriculum,
        curriculum_paths=draft.curriculum_paths,
        can_overflow=binding.opened_env.can_overflow,
    )


def _columns_of(table: DrawTable, draft: PlanDraft, term: str) -> slice | np.ndarray:
    """A term's draws come element after element, also if they are from several distributions."""
    addresses = draft.params[term]
    if len(addresses) == 1:
        return table.columns[addresses[0]]
    return np.r_[*(table.columns[address] for address in addresses)][draft.param_orders[term]]


def _plan_tasks(binding: Binding, table: DrawTable) -> BoundTasks | None:
    found = binding.tasks
    if not (binding.spec.tasks and found):
        return None
    quantiles = np.full((found.train + found.test, table.width), -1.0)
    for address, values in found.quantiles.items():
        quantiles[:, table.columns[address]] = values
    return BoundTasks(found.train, found.test, binding.spec.tasks.episodes, quantiles, found.objects)

"""Joins what the bound sections have found into the layout, and into the wiring between the env and that layout."""

from collections.abc import Mapping

from gymnasium import spaces

from envspec.compiler.robot import describe_robot
from envspec.kinds.spaces import Space, zero_action
from envspec.layout.layout import GroupLayout, Layout, Structure
from envspec.plan.plan import Wiring
from envspec.sections.actions.binding import BoundActions
from envspec.sections.actions.slots import policy_space
from envspec.sections.base.binding import Binding
from envspec.sections.commands.binding import BoundCommands
from envspec.sections.commands.triggers import BoundTriggers
from envspec.sections.metrics.binding import BoundMetrics
from envspec.sections.objective.binding import BoundObjective
from envspec.sections.observations.binding import BoundObservations
from envspec.sections.signals.binding import BoundSignals, signals_in
from envspec.stages.channels import BoundFormulas, Feed


def make_wiring(binding: Binding) -> Wiring:
    """Fix the layout of a spec whose sections have all been bound without an error."""
    opened = binding.opened_env
    actions = binding.section(BoundActions)
    observations = binding.section(BoundObservations)
    metrics = binding.section(BoundMetrics)
    groups = observations.groups
    feeds = {(group.layout.name, term): feeds for group in groups for term, feeds in group.feeds.items()}
    bound_signals = binding.section(BoundSignals)
    outputs = signals_in(feed for each in feeds.values() for feed in each)
    signals = bound_signals.formulas(outputs)
    unmeasured = bound_signals.formulas(outputs, through_measurements=True)
    if signals and unmeasured:  # the policy also observes what lies behind a measurement
        signals = signals._replace(feeds=signals.feeds | unmeasured.feeds)

    layouts = tuple(group.layout for group in groups)
    observed = _observed_sources(layouts, feeds, unmeasured)
    origins = {source: list(map(binding.reader.at_origin, own)) for source, own in observed.items()}
    layout = Layout(
        groups=layouts,
        structure=observations.structure,
        actions=actions.layout,
        period_us=round(opened.period * binding.spec.episode.action_repeat * 1e6) if opened.period else None,
        signals=signals.formulas if signals else None,
        robot=describe_robot(opened, origins),
        unordered=tuple(sorted(binding.section(BoundCommands).unordered.items())),
    )

    of_task = (binding.section(BoundObjective).formulas, binding.section(BoundTriggers).formulas)
    in_stages = filter(None, (*of_task, metrics.signals, bound_signals.behind_measurements))
    channels = binding.reader.channels
    sources = binding.reader.sources_stage()
    recorded = sources.recorded_channels if sources else ()
    action_space = policy_space(actions.layout, opened.action_space)
    return Wiring(
        layout=layout,
        channels=channels,
        feeds=feeds,
        mask=actions.mask,
        metrics=metrics.metrics,
        observation_space=_space(layout.structure, {group.layout.name: group.space for group in groups}),
        action_space=action_space,
        zero_action=zero_action(action_space),
        signals=signals,
        stage_channels=frozenset(name for formulas in in_stages for name in ("time", *formulas.channels)),
        recorded_channels=tuple(sorted(name for name in channels.keys() & recorded if not channels[name].model_field)),
    )


def _observed_sources(
    groups: tuple[GroupLayout, ...], feeds: Mapping[tuple[str, str], tuple[Feed, ...]], signals: BoundFormulas | None
) -> dict[str, tuple[Feed, ...]]:
    """The feeds of all that the terms read, by itself or through a signal, by the sources' names in full."""
    sources: dict[str, tuple[Feed, ...]] = {}
    for group in groups:
        sources |= {term.source: feeds[group.name, term.name] for term in group.terms if not term.frame_of}
    if signals:
        sources |= {step.source: signals.feeds[name] for name, step in signals.formulas.inputs.items()}
    return sources


def _space(structure: Structure, by_group: Mapping[str, Space]) -> Space:
    if isinstance(structure, dict):
        return spaces.Dict({key: _space(structure[key], by_group) for key in sorted(structure)})
    if isinstance(structure, tuple):
        return spaces.Tuple(_space(part, by_group) for part in structure)
    return by_group[structure]

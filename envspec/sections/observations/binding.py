"""Binds `observations` to an env: each term's source, each group's part of the layout, and its Gymnasium space."""

import math
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from envspec.arrays import repeated
from envspec.expressions.positions import joined_doubt
from envspec.kinds.spaces import SimpleSpace, Space, SpacePath, joined, levels_of
from envspec.layout.layout import GroupLayout, Structure, TermLayout, encoded_width, in_reading_order
from envspec.resolving.calibration import for_layout
from envspec.resolving.reader import ResolvedSource
from envspec.sections.base.binding import Binding, BoundSection, Experiment
from envspec.sections.base.draft import PlanDraft
from envspec.sections.base.source_numbers import offset_and_scale
from envspec.sections.observations.fixed import with_fixed_settings
from envspec.sections.observations.model import (
    TERM_SETTINGS,
    Corruption,
    Group,
    History,
    ObservationsSection,
    Term,
    groups_in_reading_order,
)
from envspec.sections.signals.binding import BoundSignals
from envspec.sections.signals.sensor_draws import draw_errors
from envspec.sources.keys import SourceKeys
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.nodes import Address
from envspec.spec.variants import Variant
from envspec.stages.channels import Feed
from envspec.stages.draws import NO_DRAWS
from envspec.stages.observer import ObservationState, Observer, stacked
from envspec.stages.term_stages import StageMemory, TermContext, stages_of
from envspec.types import Array

OBSERVATIONS = ObservationsSection.key
_NOTICEABLE = 1e-6
# The keys of a term that are drawn, or have a field of their own in its layout. Any other becomes one of its options.
_KEYS_WITH_A_PLACE = {*Corruption.model_fields, *SourceKeys.model_fields, "name", "clip"}


class BoundGroup(NamedTuple):
    """One observation group, with its sources resolved.

    Attributes:
        feeds: The raw values of each term that does not repeat another group's frame.
        limits: The bounds of its raw values, if it keeps the env's own.
    """

    layout: GroupLayout
    feeds: dict[str, tuple[Feed, ...]]
    space: Space
    limits: tuple[np.ndarray, np.ndarray] | None = None


class BoundObservations(BoundSection):
    """Fixes what the policy sees. It is bound late, as a term may read what any other section provides.

    `groups` are sorted by name, and `structure` is the observation with a group's name in the place of each array.
    """

    def __init__(self, binding: Binding, findings: Findings) -> None:
        super().__init__(binding, findings)
        self.groups: list[BoundGroup] = []
        self.structure: Structure = {name: name for name in binding.spec.observations}
        for name in groups_in_reading_order(binding.spec):
            self._bind_group(name, binding.spec.observations[name], findings)
        if not binding.spec.observations:
            with findings.at("env"):
                self.structure = self._pass_through(binding.opened_env.observation_space, ()) or {}
                if not self.groups:
                    message = "the env's observation holds nothing but the mask"
                    raise Mistake(Code.WRONG_SHAPE, message, "add `observations`")
        if isinstance(self.structure, dict) and len(self.structure) == 1:
            (self.structure,) = self.structure.values()
        self.groups.sort(key=lambda group: group.layout.name)

    def add_to_plan(self, draft: PlanDraft, variant: Variant) -> None:
        stages = {}
        for group in self.groups:
            for term in group.layout.terms:
                here = (OBSERVATIONS, group.layout.name, term.name)
                drawn = draw_errors(draft, variant, term, here, TERM_SETTINGS)
                context = TermContext(term, group.layout.dtype, here, drawn, group.limits)
                stages[group.layout.name, term.name] = stages_of(context)
        draft.observer = Observer(in_reading_order(self.binding.wiring.layout), stages)

    def experiment(self, variant: Variant, address: Address, is_first: bool) -> Experiment:
        """A sensor's errors never reach the env, so they must show in the term's group."""
        return super().experiment(variant, address, is_first)._replace(group=address[1])

    def _bind_group(self, name: str, group: Group, findings: Findings) -> None:
        """A group with a mistake is left out, and so is any term that reads what is missing."""
        reader = self.binding.reader
        terms = []
        for index, term in enumerate(group.terms):
            if not reader.is_faulty(term.source):
                with findings.at(OBSERVATIONS, name, "terms", index):
                    terms.append(self._bind_term(term, group.flatten))
        if len(terms) == len(group.terms):
            with findings.at(OBSERVATIONS, name):
                self.groups.append(_group_of(name, group, self._with_fixed_settings(name, terms)))
                reader.provided[f"group.{name}"] = self.groups[-1].layout.width
                doubts = [(source.doubt, layout.width) for layout, source in terms]
                reader.doubts[f"group.{name}"] = joined_doubt(doubts)

    def _with_fixed_settings(
        self, group: str, terms: list[tuple[TermLayout, ResolvedSource]]
    ) -> list[tuple[TermLayout, ResolvedSource]]:
        inputs = {term.name: self._inputs_of(source, by_column=len(terms) > 1) for term, source in terms}
        layouts = with_fixed_settings([term for term, _ in terms], inputs, self.binding.training, (OBSERVATIONS, group))
        return [(layout, source) for layout, (_, source) in zip(layouts, terms, strict=True)]

    def _inputs_of(self, source: ResolvedSource, by_column: bool) -> set[str]:
        """What a term's raw values come from. Two names for one sensor share its columns; a lone image needs none."""
        feeds = source.feeds
        signal = self.binding.section(BoundSignals).formulas_for(feeds)
        if signal:
            feeds = tuple(feed for own in signal.feeds.values() for feed in own)
        channels = self.binding.reader.channels
        inputs: set[str] = set()
        for feed in feeds:
            if by_column and feed.channel in channels:
                columns = np.arange(channels[feed.channel].size)[feed.columns]
                inputs.update(f"{feed.channel}[{column}]" for column in columns)
            else:
                inputs.add(feed.channel)
        return inputs

    def _bind_term(self, term: Term, flatten: bool) -> tuple[TermLayout, ResolvedSource]:
        source = self.binding.reader.resolve_keys(term)
        levels = source.levels if flatten else None
        width = encoded_width(math.prod(source.shape), levels)
        exact_offset, exact_scale = offset_and_scale(self.binding, source, width, term)
        offset = for_layout(exact_offset, neutral=0)
        scale = for_layout(exact_scale, neutral=1)
        # An offset runs as float32, unless the policy would notice the digits that this drops.
        if offset and np.abs((offset - exact_offset) * (scale or 1)).max() > _NOTICEABLE:
            offset = tuple(exact_offset.tolist())

        signal = self.binding.section(BoundSignals).formulas_for(source.feeds)
        options = term.given(*sorted(term.model_fields_set - _KEYS_WITH_A_PLACE))
        layout = TermLayout(
            name=term.name,
            reads=source.name,
            shape=source.shape,
            index=source.span,
            labels=source.labels,
            levels=levels,
            offset=offset,
            scale=scale,
            clip=term.clip,
            choices=None if flatten else source.levels,
            options=tuple((key, getattr(term, key)) for key in options),
            meaning=signal.formulas.meaning(source.name) if signal else None,
        )
        return layout, source

    def _pass_through(self, space: Space, path: SpacePath) -> "Structure | None":
        """Make a group of each array in the env's own observation, less the mask. Returns what is left of `space`."""
        if isinstance(space, spaces.Dict):
            parts = {key: self._pass_through(space[key], (*path, key)) for key in sorted(space.spaces)}
            return {key: part for key, part in parts.items() if part}
        if isinstance(space, spaces.Tuple):
            return tuple(filter(None, (self._pass_through(part, (*path, index)) for index, part in enumerate(space))))
        if joined(("obs", *path)) in self.binding.reader.hidden:
            return None

        channel, space = self.binding.reader.open_channel("obs", path, space)
        if isinstance(self.binding.opened_env.observation_space, spaces.Dict):
            name = term_name = joined(path)
        else:
            name = joined(("policy", *path))
            term_name = channel
        term = TermLayout(term_name, channel, space.shape or (), choices=levels_of([space]))
        layout = GroupLayout(name, (term,), str(space.dtype), flatten=False)
        self.groups.append(BoundGroup(layout, {term.name: (Feed(channel, slice(None)),)}, space))
        return name


def _group_of(name: str, group: Group, terms: list[tuple[TermLayout, ResolvedSource]]) -> BoundGroup:
    history = group.history or History.model_construct(length=1)
    first, source = terms[0]
    if history.axis is not None and not -len(first.shape) <= history.axis < len(first.shape):
        message = f"the term's shape {first.shape} has no axis {history.axis}"
        raise Mistake(Code.WRONG_SHAPE, message, "remove `axis` to stack on a new one", ("history", "axis"))

    # Only observations declare a dtype. Another source's plain number may start as 0 and go on as 0.5.
    own_space = None
    if source.space is not None and not group.flatten and (source.name.split(".")[0] == "obs" or source.space.shape):
        own_space = source.space
    is_computed = group.normalize or first.offset or first.scale or first.clip or first.options
    dtype = "float32"
    if own_space is not None and (not is_computed or own_space.dtype == np.float64):
        dtype = str(own_space.dtype)

    layout = GroupLayout(
        name=name,
        terms=tuple(term for term, _ in terms),
        dtype=dtype,
        flatten=group.flatten,
        history=history.length,
        order=history.order if group.flatten else "frame",
        axis=None if history.axis is None else history.axis % len(first.shape),
        normalize=(group.normalize.clip, group.normalize.epsilon) if group.normalize else None,
    )
    feeds = {term.name: source.feeds for term, source in terms if not term.frame_of}
    if own_space is None:
        return BoundGroup(layout, feeds, _box(layout, None))
    limits = _limits(own_space, source.feeds[0])
    is_changed = is_computed or source.span or history.length > 1
    return BoundGroup(layout, feeds, _box(layout, limits) if is_changed else own_space, limits)


def _box(layout: GroupLayout, limits: tuple[np.ndarray, np.ndarray] | None) -> spaces.Box:
    dtype = np.dtype(layout.dtype).type
    if layout.normalize:
        return spaces.Box(-layout.normalize[0], layout.normalize[0], layout.shape, dtype)
    low, high = _bounds(layout, limits) if limits else (-np.inf, np.inf)
    return spaces.Box(low, high, layout.shape, dtype)


def _limits(space: SimpleSpace, feed: Feed) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(space, spaces.Box):
        low = space.low
        high = space.high
    elif isinstance(space, spaces.MultiBinary):
        low = np.zeros(space.shape)
        high = np.ones(space.shape)
    else:
        low = np.asarray(space.start)
        high = low + (space.n if isinstance(space, spaces.Discrete) else space.nvec) - 1
    return np.ravel(low)[feed.columns], np.ravel(high)[feed.columns]


def _bounds(layout: GroupLayout, limits: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """Send the two ends of the group's one term through its stages, as if they were two lanes."""
    ends: Array = np.stack(limits)
    with np.errstate(invalid="ignore", over="ignore"):
        for stage in stages_of(TermContext(layout.terms[0], layout.dtype)):
            ends = stage.apply(np, ends, NO_DRAWS, StageMemory(None, {}))
    ends = np.sort(np.where(ends == ends, ends, 0).astype(layout.dtype), axis=0)
    state = ObservationState({layout.name: repeated(np, ends, layout.history)}, {})
    return np.asarray(stacked(np, [layout], state)[layout.name])

"""Finds the centre of each range that a curriculum moves, and its columns among training's draws."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np

from envspec.compiler.samplers import make_draw_table
from envspec.sections.curriculum.model import CurriculumEntry, settings_by_path
from envspec.sections.curriculum.stage import PINNED, Curriculum, Judge, NarrowedColumns, Schedule
from envspec.sections.interface import BoundSection
from envspec.spec.diagnostics import Findings
from envspec.spec.distributions import Distribution
from envspec.spec.nodes import Address
from envspec.spec.variants import Variant

if TYPE_CHECKING:
    from envspec.compiler.binding import Binding
    from envspec.compiler.planning import PlanDraft


class BoundCurriculum(BoundSection):
    """Only training's own plan gets the curriculum. The variants and the checks have the full ranges.

    Attributes:
        entries: The entry of each path, sorted by path.
    """

    def __init__(self, binding: Binding, findings: Findings) -> None:
        super().__init__(binding, findings)
        pairs = ((path, entry) for entry in binding.spec.curriculum.values() for path in entry.of)
        self.entries: dict[str, CurriculumEntry] = dict(sorted(pairs, key=lambda pair: pair[0]))

    def add_to_plan(self, draft: PlanDraft, variant: Variant) -> None:
        draft.curriculum_paths = tuple(self.entries)
        if not self.entries or not variant.training or draft.used.is_shared:
            return
        known, entries = settings_by_path(variant), list(self.entries.values())
        paths = {address: index for index, path in enumerate(self.entries) for address in known[path]}
        episode, step = (self._columns(draft, per, variant, paths) for per in ("episode", "step"))
        has_room = np.zeros((len(entries), 2), bool)
        for columns in (episode, step):
            np.logical_or.at(has_room, columns.path, (columns.ends != columns.centre).T)
        judges, shares = [], np.zeros((len(entries), 2))
        for entry in self.binding.spec.curriculum.values():
            ends = has_room & np.array([each is entry for each in entries])[:, None]
            if (rule := entry.adaptive) and ends.any():
                below = -np.inf if rule.below is None else rule.below
                judges.append(Judge(ends, rule.metric, rule.above, below, rule.episodes, rule.step))
                shares[ends] = rule.boundary / ends.sum()
        if judges:
            draft.draw(PINNED, 2, Distribution.constant(0), per="episode")
        draft.curriculum = Curriculum(
            paths=draft.curriculum_paths,
            first_levels=np.array([[entry.level or 0.0] * 2 for entry in entries]),
            schedules=tuple(
                _schedule(entry, entries) for entry in self.binding.spec.curriculum.values() if entry.schedule
            ),
            judges=tuple(judges),
            chances=np.cumsum(shares) / max(1, shares.sum()),
            episode=episode,
            step=step,
            spellings=tuple(_spellings(path, known) for path in self.entries),
        )

    def _columns(
        self, draft: PlanDraft, per: Literal["episode", "step"], variant: Variant, paths: dict[Address, int]
    ) -> NarrowedColumns:
        table, entries, rows = make_draw_table(draft.entries[per]), list(self.entries.values()), []
        for address, path in paths.items():
            distribution = variant.settings[address].distribution
            if address in table.columns and distribution.size > 1:
                columns, centre = np.arange(table.width)[table.columns[address]], entries[path].centre
                neutral = self.binding.sections[address[0]].neutral_draw(variant, address) if centre is None else centre
                centres = np.broadcast_to(np.clip(neutral, *distribution.range), len(columns))
                low, high = distribution.typical_range
                for column, own in zip(columns, centres, strict=True):
                    rows.append((column, path, own, min(low, own), max(high, own), distribution.is_whole))
        found = np.array(rows).reshape(-1, 6).T
        return NarrowedColumns(found[0].astype(int), found[1].astype(int), found[2], found[3:5], found[5] != 0)


def _schedule(entry: CurriculumEntry, entries: list[CurriculumEntry]) -> Schedule:
    steps, levels = np.array([(knot.step, knot.level) for knot in entry.schedule or ()], float).T
    return Schedule(np.array([each is entry for each in entries]), steps, levels)


def _spellings(path: str, known: dict[str, list[Address]]) -> tuple[str, ...]:
    own = set(known[path])
    return tuple(other for other, addresses in known.items() if not own.isdisjoint(addresses))

"""Finds the centre of each range that a curriculum moves, and its columns among training's draws."""

import numpy as np

from envspec.episodes.samplers import DrawEntry, make_draw_table
from envspec.sections.base.binding import Binding, BoundSection
from envspec.sections.base.draft import PlanDraft
from envspec.sections.curriculum.model import CurriculumEntry, CurriculumSection, can_move, settings_by_path
from envspec.sections.objective.model import WEIGHT, with_weights
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.distributions import Distribution
from envspec.spec.nodes import Address
from envspec.spec.variants import Variant
from envspec.stages.curriculum import PINNED, Curriculum, Judge, Schedule
from envspec.stages.narrowing import NarrowedColumns, OwnValues

_MOST_PINNED = 0.9  # of the episodes, where a path with several elements needs some that are not


class BoundCurriculum(BoundSection):
    """Only training's own plan gets the curriculum. The variants and the checks have the full ranges."""

    def __init__(self, binding: Binding, findings: Findings) -> None:
        super().__init__(binding, findings)
        by_path = {path: entry for entry in binding.spec.curriculum.values() for path in entry.of}
        self.entries = {path: by_path[path] for path in sorted(by_path)}
        self._training = with_weights(binding.spec, binding.training)

    def review(self, findings: Findings) -> None:
        if not self.entries:
            return
        known = settings_by_path(self._training)
        for name, entry in self.binding.spec.curriculum.items():
            for index, path in enumerate(entry.of):
                if all(self._is_stuck(entry, address) for address in known[path]):
                    message = f"{path} has one value on each side of its centre, so every level draws both"
                    hint = "name the value to begin with in `from`, or give it more values"
                    findings.add(Mistake(Code.DEAD_TERM, message, hint), (CurriculumSection.key, name, "of", index))

    def add_to_plan(self, draft: PlanDraft, variant: Variant) -> None:
        draft.curriculum_paths = tuple(self.entries)
        if not self.entries or not variant.training or draft.used.is_shared:
            return
        variant = with_weights(self.binding.spec, variant)
        known = settings_by_path(variant)
        paths = {address: index for index, path in enumerate(self.entries) for address in known[path]}
        for address in paths:
            if variant.settings[address].type == WEIGHT:
                draft.draw_setting(variant, address, WEIGHT)
        episode = self._columns(draft.entries["episode"], variant, paths)
        step = self._columns(draft.entries["step"], variant, paths)

        # An end has room to move if some column's furthest draw on that side differs between the levels 0 and 1.
        has_room = np.zeros((len(self.entries), 2), bool)
        for columns in (episode, step):
            at_level_zero = columns.ends_at(np.zeros(has_room.shape))
            np.logical_or.at(has_room, columns.path, (columns.ends != at_level_zero).T)

        schedules = []
        judges = []
        shares = np.zeros(has_room.shape)  # of the episodes that each end asks to have pinned to it
        for entry in self.binding.spec.curriculum.values():
            own_paths = np.array([each is entry for each in self.entries.values()])
            if entry.schedule:
                steps, levels = np.array([(knot.step, knot.level) for knot in entry.schedule], float).T
                schedules.append(Schedule(own_paths, steps, levels))
            ends = has_room & own_paths[:, None]
            rule = entry.adaptive
            if rule and ends.any():
                below = -np.inf if rule.below is None else rule.below
                judges.append(Judge(ends, rule.metric, rule.above, below, rule.episodes, rule.step))
                shares[ends] = rule.boundary / ends.sum()
        if judges:
            draft.draw(PINNED, 2, Distribution.constant(0), per="episode")

        chances, also_unpinned = _pinning(shares, episode, step)
        draft.curriculum = Curriculum(
            paths=draft.curriculum_paths,
            first_levels=np.array([[entry.level or 0.0] * 2 for entry in self.entries.values()]),
            schedules=tuple(schedules),
            judges=tuple(judges),
            chances=chances,
            episode=episode,
            step=step,
            spellings=tuple(_spellings(path, known) for path in self.entries),
            also_unpinned=also_unpinned,
        )

    def _columns(self, drawn: list[DrawEntry], variant: Variant, paths: dict[Address, int]) -> NarrowedColumns:
        """Find the columns that move in one table of draws. `paths` has the index of each setting's path."""
        table = make_draw_table(drawn)
        entries = list(self.entries.values())
        rows: list[tuple[float, ...]] = []
        choices = []
        for address, path in paths.items():
            setting = variant.settings[address]
            distribution = setting.distribution
            if address not in table.columns or not can_move(entries[path], setting):
                continue
            columns = np.arange(table.width)[table.columns[address]]
            centres = np.broadcast_to(self._centre(entries[path], variant, address), len(columns))
            low, high = distribution.typical_range
            outcomes = None if setting.type.is_size else distribution.outcomes
            is_whole = outcomes is not None and _is_whole_range(distribution)
            if outcomes is not None and not is_whole:
                places = len(rows) + np.arange(len(columns))
                choices.append(OwnValues(places, np.unique(outcomes)))
            for column, centre in zip(columns, centres, strict=True):
                ends = min(low, centre), max(high, centre)
                rows.append((column, path, centre, *ends, is_whole, setting.type.is_noise))

        found = np.array(rows).reshape(-1, 7).T
        return NarrowedColumns(
            columns=found[0].astype(int),
            path=found[1].astype(int),
            centre=found[2],
            ends=found[3:5],
            is_whole=found[5] != 0,
            is_noise=found[6] != 0,
            choices=tuple(choices),
        )

    def _centre(self, entry: CurriculumEntry, variant: Variant, address: Address) -> np.ndarray:
        """One number, or one for each of the setting's columns."""
        if entry.centre is not None:
            return np.array(entry.centre)
        if variant.settings[address].type.is_size:
            return np.array(0.0)
        neutral = self.binding.sections[address[0]].neutral_draw(variant, address)
        return np.clip(neutral, *variant.settings[address].distribution.range)

    def _is_stuck(self, entry: CurriculumEntry, address: Address) -> bool:
        """Whether it is a choice of two values with its centre between them, so that each draw stays as it is."""
        training = self._training
        distribution = training.settings[address].distribution
        if distribution.size != 2 or _is_whole_range(distribution):
            return False
        low, high = distribution.range
        centre = self._centre(entry, training, address)
        return bool(np.all((low < centre) & (centre < high)))


def _pinning(
    shares: np.ndarray, episode: NarrowedColumns, step: NarrowedColumns
) -> tuple[np.ndarray, np.ndarray | None]:
    """Work out a curriculum's `chances` and `also_unpinned` from the share of the episodes that each end asks for."""
    # These count the columns of each path that a boundary episode holds at one value.
    held_once = np.bincount(episode.path[~episode.is_noise], minlength=len(shares))
    held_each_step = np.bincount(step.path[~step.is_noise], minlength=len(shares))
    has_several_columns = (shares > 0) & (held_once + held_each_step > 1)[:, None]
    is_drawn_again = (shares > 0) & (held_each_step > 0)[:, None]

    most_pinned = _MOST_PINNED if has_several_columns.any() else 1
    chances = np.cumsum(shares) / max(1, shares.sum() / most_pinned)
    also_unpinned = has_several_columns | is_drawn_again
    if not also_unpinned.any() or np.isclose(chances[-1], 1):
        return chances, None
    return chances, also_unpinned


def _is_whole_range(distribution: Distribution) -> bool:
    """Whether it draws every whole number from its lowest to its highest."""
    low, high = distribution.range
    return distribution.is_whole and distribution.size == high - low + 1


def _spellings(path: str, known: dict[str, list[Address]]) -> tuple[str, ...]:
    """All the paths that name any of this one's settings."""
    own = set(known[path])
    return tuple(other for other, addresses in known.items() if not own.isdisjoint(addresses))

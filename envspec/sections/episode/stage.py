"""Stands in until nothing imports it."""

from typing import cast

from envspec.episodes.life import CUTS, EpisodeState
from envspec.episodes.stagger import without_stagger as without_stagger
from envspec.plan.plan import NO_LIMIT
from envspec.types import Array


def reported(episode: EpisodeState, done: Array) -> Array:
    """Use `StepRecord.counts`."""
    return done & (cast(Array, episode.stage_states[CUTS]) == NO_LIMIT) if CUTS in episode.stage_states else done

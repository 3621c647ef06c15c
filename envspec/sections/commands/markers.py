"""Binds a command's `marker` to a body, and says which ghosts an episode shows."""

import itertools
from typing import NamedTuple

import numpy as np

from envspec.episodes.life import EpisodeState
from envspec.errors import listing
from envspec.physics.elements import owners
from envspec.physics.ghosts import Ghost, visible_geoms
from envspec.physics.selection import select
from envspec.physics.simulator import Simulator
from envspec.sections.commands.model import PLACE, Command, CommandsSection
from envspec.spec.diagnostics import Code, Mistake


class Marker(NamedTuple):
    """One command's body. `place` has the columns of its x, y and z, or is None for an orientation."""

    channel: str
    body: int
    place: list[int] | None


def bind_marker(simulator: Simulator, channel: str, command: Command) -> Marker:
    """Find the body that a command's `marker` names."""
    bodies = owners(simulator.model, "body")
    try:
        chosen = select(bodies, [str(command.marker)])
    except Mistake as mistake:
        raise Mistake(mistake.code, mistake.message, mistake.hint) from None  # the key is no list
    if len(chosen) > 1:
        raise Mistake(Code.CONFLICT, f"this matches {listing(map(bodies.label, chosen))}", "name one body")
    if not len(visible_geoms(simulator.model, chosen[0])):
        message = f"{bodies.label(chosen[0])} has no geom that can be seen, so neither would its ghost"
        raise Mistake(Code.DEAD_TERM, message, "name a body that has one, in a group from 0 to 2")
    return Marker(channel, chosen[0], None if command.orientation else [command.names.index(axis) for axis in PLACE])


def ghosts_of(markers: list[Marker], episode: EpisodeState, row: int) -> list[Ghost]:
    """Show the commands of one lane's latest observation. A place and an orientation for one body make one ghost."""
    ghosts = []
    for body in sorted({marker.body for marker in markers}):
        positions: list[np.ndarray | None] = []
        orientations: list[np.ndarray | None] = []
        for marker in (each for each in markers if each.body == body):
            values = np.array(episode.stage_states[CommandsSection.key][marker.channel].values[row], float)
            if marker.place:
                positions.append(values[marker.place])
            else:
                orientations.append(values)
        ghosts += [Ghost(body, *pose) for pose in itertools.product(positions or [None], orientations or [None])]
    return ghosts

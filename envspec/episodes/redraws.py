"""Draws some columns of an episode again while a stage rejects the start that they give, as `apart` does.

Each attempt has a key of its own, so an episode is still a function of its key. Its draws are those that it uses.
"""

from collections.abc import Callable

import numpy as np

from envspec.arrays import Random, any_in_lane, repeat_while, replace_lanes, rows_of, spread
from envspec.episodes.faults import OVERLAPS
from envspec.episodes.sampling import columns_from, salts
from envspec.plan.plan import Plan
from envspec.plan.values import DrawParameters
from envspec.stages.draws import EpisodeDraws
from envspec.stages.simulation import InitialState
from envspec.types import Array, Namespace

MOST_REDRAWS = 20
_SALT = salts(OVERLAPS, 1)[0]


def redrawn(
    random: Random, plan: Plan, values: DrawParameters, draws: EpisodeDraws, start_of: Callable[[Array], InitialState]
) -> EpisodeDraws:
    """Replace the rejected columns, and note in `OVERLAPS` what is still rejected. `start_of` takes the columns."""
    xp = random.xp
    table = plan.episode_draws

    def attempt(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        count, columns, is_rejected = state
        lanes = any_in_lane(is_rejected)
        own_values = values
        if xp is np:  # which can leave out the episodes that are done
            lanes = np.flatnonzero(lanes)
            own_values = values.of_lanes(lanes)

        key = rows_of(xp, lanes, draws.key)
        uniform = random.uniform(random.fold(random.fold(key, _SALT), count), table.salts)
        fresh = columns_from(random, plan, own_values, key, uniform)
        new = xp.where(rows_of(xp, lanes, is_rejected) & (count > 0), fresh, rows_of(xp, lanes, columns))
        judged = new.astype(columns.dtype), _rejected(xp, plan, new, start_of(new))
        return count + 1, *replace_lanes(xp, lanes, judged, (columns, is_rejected))

    # The first attempt only judges, so that JAX compiles that once.
    first = xp.zeros((), int), draws.columns, xp.ones(draws.columns.shape, bool)
    _, columns, is_rejected = repeat_while(xp, lambda each: (each[0] <= MOST_REDRAWS) & each[2].any(), attempt, first)
    cells = np.arange(table.width)[table.columns[OVERLAPS]]
    return draws._replace(columns=spread(xp, is_rejected[:, cells], cells, columns))


def _rejected(xp: Namespace, plan: Plan, columns: Array, initial: InitialState) -> Array:
    table = plan.episode_draws
    is_rejected = xp.zeros(columns.shape, bool)
    for stage in plan.stages.values():
        for address, flags in stage.rejections(xp, initial, plan.draws(columns, columns[:, :0])).items():
            is_rejected = spread(xp, flags, np.arange(table.width)[table.columns[address]], is_rejected)
    return is_rejected

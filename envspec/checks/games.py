"""The checks of a pgx game: those of any JAX env, and that its opponents keep to the rules."""

from typing import Any, cast

import jax
import jax.numpy as jnp

from envspec.checks import jax_env
from envspec.checks.probe import Check, Probe
from envspec.checks.verdicts import Failure
from envspec.kinds.jax_env.opened import OpenedJaxEnv
from envspec.kinds.keys import RANDOM_OPPONENT
from envspec.kinds.layers import layers
from envspec.kinds.pgx import ILLEGAL_MOVE, GameEnv, random_opponent
from envspec.types import Array

_GAMES = 64
_MOST_MOVES = 300


def opponents(probe: Probe) -> str:
    """Require legal moves of each opponent. A random move stands in for an illegal one, and makes another opponent."""
    variants = {each.opponent: each for each in probe.program.training_and_variants}
    variants.pop(RANDOM_OPPONENT, None)
    if not variants:
        return "no opponent is a function of yours"
    for name, variant in variants.items():
        opened = cast(OpenedJaxEnv, probe.program.opened_env(variant))
        env = next(layer for layer in layers(opened.env) if isinstance(layer, GameEnv))
        count = _games_with_an_illegal_move(env, probe.seed)
        if count:
            message = f"the opponent {name} makes an illegal move in {count} of {_GAMES} games"
            raise Failure(message, "let it choose among the moves of state.legal_action_mask")
    return f"each opponent keeps to the rules in {_GAMES} games"


def _games_with_an_illegal_move(env: GameEnv, seed: int) -> int:
    def has_one(key: Array) -> Array:
        def move(so_far: tuple[int, Any]) -> tuple[int, Any]:
            count, state = so_far
            return count + 1, env.step(state, random_opponent(state.env_state, jax.random.fold_in(key, count)))

        def goes_on(so_far: tuple[int, Any]) -> Array:
            count, state = so_far
            return (count < _MOST_MOVES) & ~state.done & (state.metrics[ILLEGAL_MOVE] == 0)

        _, last = jax.lax.while_loop(goes_on, move, (0, env.reset(key)))
        return last.metrics[ILLEGAL_MOVE]

    keys = jax.random.split(jax.random.PRNGKey(seed % 2**31), _GAMES)
    return int(jnp.sum(jax.jit(jax.vmap(has_one))(keys)))


CHECKS: dict[str, Check] = jax_env.CHECKS | {"opponent": opponents}

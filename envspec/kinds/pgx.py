"""`kind: pgx`: pgx's games, as one player sees them. The opponent's moves are part of the env's step."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pgx
from gymnasium import spaces

from envspec.errors import suggest
from envspec.kinds.jax_env.adapted import AdaptedState, OpenedAdaptedEnv, adapted_state
from envspec.kinds.jax_env.states import RAW_KEY
from envspec.kinds.keys import RANDOM_OPPONENT
from envspec.kinds.recipe import Recipe, users_code
from envspec.spec.diagnostics import Code, Mistake
from envspec.types import Array

Opponent = Callable[[pgx.State, Array], Array]
"""Picks the move of the player whose turn it is, given one game's state and a random key."""
ILLEGAL_MOVE = "opponent_illegal"


class _Turn(NamedTuple):
    """A game between two moves, with the policy's reward since its own, and whether a move since then was illegal."""

    game: pgx.State
    key: Array
    reward: Array
    has_cheated: Array


class GameEnv:
    """A game in which the policy takes a seat that is drawn for each episode, and the opponent takes all the others."""

    def __init__(self, env: pgx.Env, opponent: Opponent) -> None:
        if not isinstance(env, pgx.Env):
            raise Mistake(Code.UNSUPPORTED, f"this returned {type(env).__name__}, not a pgx.Env", "return one")
        self.env = env
        self._opponent = opponent
        self.action_space = spaces.Discrete[np.int64](jax.eval_shape(env.init, RAW_KEY).legal_action_mask.shape[0])

    def reset(self, key: Array) -> AdaptedState:
        """Start a game, and play it up to the policy's first turn.

        A game that ends before that is dealt again. The metrics still show an illegal move in it.
        """

        def deal(key: Array) -> AdaptedState:
            game_key, seat_key, key = jax.random.split(key, 3)
            player = jax.random.randint(seat_key, (), 0, self.env.num_players)
            return self._up_to_turn_of(player, self.env.init(game_key), key).replace(reward=jnp.zeros(()))

        def deal_again(last: AdaptedState) -> AdaptedState:
            state = deal(last.key)
            return state.replace(metrics=jax.tree.map(jnp.maximum, last.metrics, state.metrics))

        if self.env.num_players == 1:
            return deal(key)
        # Starting from a game that counts as over, the loop holds the only copy of `deal` to be compiled.
        over = jax.tree.map(jnp.zeros_like, jax.eval_shape(deal, key)).replace(key=key, done=jnp.array(True))
        return jax.lax.while_loop(lambda state: state.done, deal_again, over)

    def step(self, state: AdaptedState, action: Array) -> AdaptedState:
        """Make the policy's move, and then the opponent's up to its next turn. The reward is that of all of them."""
        move_key, key = jax.random.split(state.key)
        return self._up_to_turn_of(state.info["player"], self.env.step(state.env_state, action, move_key), key)

    def _up_to_turn_of(self, player: Array, game: pgx.State, key: Array) -> AdaptedState:
        def is_opponents_turn(turn: _Turn) -> Array:
            return (turn.game.current_player != player) & ~(turn.game.terminated | turn.game.truncated)

        def opponents_move(turn: _Turn) -> _Turn:
            choice_key, move_key, key = jax.random.split(turn.key, 3)
            move = jnp.asarray(self._opponent(turn.game, choice_key), int)
            is_legal = (turn.game.legal_action_mask & (jnp.arange(self.action_space.n) == move)).any()
            if self._opponent is not random_opponent:
                # pgx would end the game at once, and give the policy a win that it has not earned.
                move = jnp.where(is_legal, move, random_opponent(turn.game, choice_key))
            game = self.env.step(turn.game, move, move_key)
            return _Turn(game, key, turn.reward + game.rewards[player], turn.has_cheated | ~is_legal)

        turn = _Turn(game, key, game.rewards[player], jnp.array(False))
        if self.env.num_players > 1:
            turn = jax.lax.while_loop(is_opponents_turn, opponents_move, turn)
        game, key, reward, has_cheated = turn

        # After the last move it may be another's turn, and only this argument gives the policy's view then.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            obs = self.env.observe(game, player)
        info = {"action_mask": game.legal_action_mask, "player": player}
        state = adapted_state(game, key, obs, info, reward, game.terminated, game.truncated)
        if self.env.num_players == 1:
            return state
        return state.replace(metrics={ILLEGAL_MOVE: has_cheated.astype(float)})


def open_env(recipe: Recipe) -> OpenedAdaptedEnv:
    """Make a game with its opponent."""
    name = recipe.env.opponent
    opponent = random_opponent
    if name != RANDOM_OPPONENT:
        with users_code("importing the opponent", "env", "opponent"):
            opponent = recipe.find(name)
    env = recipe.make(_by_id, partial(GameEnv, opponent=opponent))
    if name != RANDOM_OPPONENT:
        with users_code("tracing the opponent", "env", "opponent"):
            _require_fit(env.env, opponent)
    return OpenedAdaptedEnv(recipe, env, limit=None)


def random_opponent(state: pgx.State, key: Array) -> Array:
    """Pick any of the legal moves with equal chance."""
    return jax.random.categorical(key, jnp.where(state.legal_action_mask, 0.0, -jnp.inf))


def _by_id(name: str, **kwargs: object) -> pgx.Env:
    names = pgx.available_envs()
    if name not in names:
        raise Mistake(Code.UNKNOWN_NAME, f"pgx has no game {name!r}", suggest(name, names, "games"))
    env = pgx.make(name)
    if kwargs:
        hint = f'name its class in place of the id: `factory: "{type(env).__module__}:{type(env).__name__}"`'
        raise Mistake(Code.CONFLICT, "pgx.make takes no arguments", hint)
    return env


def _require_fit(env: pgx.Env, opponent: Opponent) -> None:
    if env.num_players == 1:
        raise Mistake(Code.CONFLICT, f"{env.id} has one player, so nothing would play the opponent", "remove it")
    move = jax.eval_shape(lambda key: jnp.asarray(opponent(env.init(key), key)), RAW_KEY)
    if move.shape or not jnp.issubdtype(move.dtype, jnp.integer):
        message = f"the opponent returns {move.dtype} of shape {move.shape}"
        raise Mistake(Code.BAD_VALUE, message, "return one integer: the move for one game, with no batch axis")

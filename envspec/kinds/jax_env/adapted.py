"""What the kinds gymnax, jumanji and pgx share. Each puts its library's env into the form that Brax's envs have.

From there on, `OpenedJaxEnv` and `VmappedSimulation` run it as they do any other.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import struct

from envspec.kinds.attributes import numeric_attributes
from envspec.kinds.jax_env.opened import OpenedJaxEnv
from envspec.spec.diagnostics import Code, Mistake
from envspec.types import Array, ArrayTree


class AdaptedState(struct.PyTreeNode):
    """One lane's state. A spec's wrappers and function sources get this.

    Attributes:
        env_state: The library's own state.
        key: The random key that the next step splits.
        info: The env's info, and `truncation`, which says whether the ending is no termination.
        metrics: What a trainer's log is to show.
    """

    env_state: Any
    key: Array
    obs: ArrayTree
    reward: Array
    done: Array
    info: dict[str, Any]
    metrics: dict[str, Array]


def adapted_state(
    env_state: object,
    key: Array,
    obs: ArrayTree,
    info: dict[str, Any],
    reward: Array | float = 0.0,
    terminated: Array | bool = False,
    truncated: Array | bool = False,
) -> AdaptedState:
    """Put together the result of a reset or a step. One that is both terminated and truncated counts as terminated."""
    failed = jnp.asarray(terminated, bool).reshape(())
    cut = jnp.asarray(truncated, bool).reshape(())
    info = info | {"truncation": cut & ~failed}
    return AdaptedState(env_state, key, obs, jnp.asarray(reward, float).reshape(()), failed | cut, info, {})


class OpenedAdaptedEnv(OpenedJaxEnv):
    """An env without a MuJoCo model, which ends its episodes by itself unless it tells a time limit.

    Attributes:
        limit_attribute: The attribute that `limit` was read from.
    """

    default_length = None
    has_inner_limit = True
    how_to_add_a_model = "draw and observe the env's own values, as with attr.NAME and `obs`"
    limit_attribute: str | None = None

    @property
    def numbers(self) -> list[str]:
        """The attributes that a starter spec lists."""
        return [name for name in numeric_attributes(self.env) if name != self.limit_attribute]

    def attribute(self, path: str) -> np.ndarray:
        if path == self.limit_attribute:
            message = f"attr.{path} is the time limit, which is the same in all lanes"
            raise Mistake(Code.UNSUPPORTED, message, "set episode.length or env.kwargs, also in a variant")
        return super().attribute(path)

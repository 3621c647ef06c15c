"""JAX's Threefry as the stages' counter-based generator. Keys are raw: two uint32 for each lane."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtri

from envspec.errors import EnvspecError
from envspec.plan.plan import Array
from envspec.stages.draws import Random


def _fold_one(key: Array, number: Array) -> Array:
    return jax.random.key_data(jax.random.fold_in(jax.random.wrap_key_data(key, impl="threefry2x32"), number))


def fold(keys: Array, numbers: Array) -> Array:
    return jax.vmap(_fold_one)(keys, jnp.broadcast_to(numbers, len(keys)))


def _uniform(keys: Array, salts: np.ndarray) -> Array:
    bits = jax.vmap(jax.vmap(_fold_one, (None, 0)), (0, None))(keys, salts)[..., 0]
    return ((bits >> 9).astype(float) + 0.5) * 2.0**-23


def raw_key(key: Array) -> Array:
    typed = hasattr(key, "dtype") and jnp.issubdtype(key.dtype, jax.dtypes.prng_key)
    if np.shape(key) != (() if typed else (2,)):
        raise EnvspecError(f"reset takes one key for all lanes, such as jax.random.key(0); got shape {np.shape(key)}")
    data = jax.random.key_data(key) if typed else key
    return data if data.shape == (2,) else jax.random.bits(key, (2,), np.uint32)


def lane_keys(key: Array, stream: Array, lanes: Array) -> Array:
    return jax.vmap(_fold_one, (None, 0))(_fold_one(key, stream), lanes)


JAX = Random(jnp, fold, _uniform, ndtri)

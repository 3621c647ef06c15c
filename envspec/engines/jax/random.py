"""The JAX engine's counter-based random generator, built on Threefry.

`episodes.sampling` makes its draws through `JAX`, as it does through `HOST` on the host. Keys are raw
here: two uint32 for each lane.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtri

from envspec.arrays import Random
from envspec.errors import EnvspecError
from envspec.types import Array


def _fold_one(key: Array, number: Array | int) -> Array:
    typed = jax.random.wrap_key_data(jnp.asarray(key), impl="threefry2x32")
    return jax.random.key_data(jax.random.fold_in(typed, number))


def fold(keys: Array, numbers: Array | int) -> Array:
    """Derive a new key for each lane from its key and a whole number: one for all the lanes, or one for each."""
    return jax.vmap(_fold_one)(keys, jnp.broadcast_to(numbers, len(keys)))


def _uniform(keys: Array, salts: np.ndarray) -> Array:
    """Draw one number strictly between 0 and 1 for each key and salt, as an array of (lanes, salts)."""
    bits = jax.vmap(jax.vmap(_fold_one, (None, 0)), (0, None))(keys, salts)[..., 0]
    return ((bits >> 9).astype(float) + 0.5) * 2.0**-23


def raw_key(key: Array) -> Array:
    """Convert the key that a caller passes to `reset`, typed in any implementation or raw, to a raw Threefry key."""
    typed = hasattr(key, "dtype") and jnp.issubdtype(key.dtype, jax.dtypes.prng_key)
    if np.shape(key) != (() if typed else (2,)):
        raise EnvspecError(f"reset takes one key for all lanes, such as jax.random.key(0); got shape {np.shape(key)}")
    data = jax.random.key_data(key) if typed else key
    return data if data.shape == (2,) else jax.random.bits(key, (2,), np.uint32)


def lane_keys(key: Array, stream: Array | int, lanes: Array) -> Array:
    """Derive each lane's own key from the batch's and the stream. It does not depend on how many lanes there are."""
    return jax.vmap(_fold_one, (None, 0))(_fold_one(key, stream), lanes)


JAX = Random(jnp, fold, _uniform, ndtri)

"""The host engine's counter-based random generator: SplitMix64, on a whole batch of keys at once.

`sampling` makes its draws through `HOST`. A draw is a pure function of a key and a number, so it does not depend
on the other lanes or on earlier draws. NumPy's own generators hold state, and cost some 20 microseconds each to seed.
"""

import numpy as np
from scipy.special import ndtri

from envspec.arrays import Random
from envspec.errors import require_whole
from envspec.types import Array

_GAMMA, _MIX_1, _MIX_2 = np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64)
_ONE, _12, _27, _30, _31 = np.array([1, 12, 27, 30, 31], np.uint64)
_BITS_OF_ONE = np.array(1.0).view(np.uint64)


def fold(keys: Array, numbers: Array | int) -> np.ndarray:
    """Derive new uint64 keys: for each key and number n, the nth output of the SplitMix64 that the key seeds."""
    bits: np.ndarray = np.asarray(keys) + (np.array(numbers, np.uint64, ndmin=1) + _ONE) * _GAMMA
    bits ^= bits >> _30
    bits *= _MIX_1
    bits ^= bits >> _27
    bits *= _MIX_2
    bits ^= bits >> _31
    return bits


def _uniform(keys: Array, salts: np.ndarray) -> np.ndarray:
    """Draw one number strictly between 0 and 1 for each key and salt, as an array of (lanes, salts)."""
    # The lanes lie side by side in memory, so that NumPy's inner loops run over them and not over a few columns.
    bits = fold(keys, salts[:, None])
    # The top 52 bits become the fraction of a float in [1, 2), which is then moved to the middle of its step in (0, 1).
    bits >>= _12
    bits |= _BITS_OF_ONE
    uniform = bits.view(np.float64)
    uniform -= 1 - 2.0**-53
    return uniform.T


def lane_keys(seed: int, stream: int, lanes: np.ndarray) -> np.ndarray:
    """Derive each lane's own key from the seed and the stream. It does not depend on how many lanes there are."""
    require_whole("a seed", seed, 0, bits=256)
    return fold(np.random.SeedSequence(int(seed), spawn_key=[stream]).generate_state(1, np.uint64), lanes)


HOST = Random(np, fold, _uniform, ndtri)

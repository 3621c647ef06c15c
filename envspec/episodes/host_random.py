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


def fold(keys: Array, numbers: Array | int) -> np.ndarray:
    """Derive new uint64 keys: for each key and number n, the nth output of the SplitMix64 that the key seeds."""
    bits: np.ndarray = np.asarray(keys) + (np.array(numbers, np.uint64, ndmin=1) + _ONE) * _GAMMA
    bits = (bits ^ (bits >> _30)) * _MIX_1
    bits = (bits ^ (bits >> _27)) * _MIX_2
    return bits ^ (bits >> _31)


def _uniform(keys: Array, salts: np.ndarray) -> np.ndarray:
    """Draw one number strictly between 0 and 1 for each key and salt, as an array of (lanes, salts)."""
    # The lanes lie side by side in memory, so that NumPy's inner loops run over them and not over a few columns.
    return (((fold(keys, salts[:, None]) >> _12) + 0.5) * 2.0**-52).T


def lane_keys(seed: int, stream: int, lanes: np.ndarray) -> np.ndarray:
    """Derive each lane's own key from the seed and the stream. It does not depend on how many lanes there are."""
    require_whole("a seed", seed, 0, bits=256)
    return fold(np.random.SeedSequence(int(seed), spawn_key=[stream]).generate_state(1, np.uint64), lanes)


HOST = Random(np, fold, _uniform, ndtri)

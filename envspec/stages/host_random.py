"""The host's counter-based generator: SplitMix64, on a whole batch of keys at once.

NumPy's own generators hold state, and cost some 20 microseconds each to seed.
"""

import numpy as np
from scipy.special import ndtri

from envspec.errors import require_whole
from envspec.plan.plan import Array
from envspec.stages.draws import Random

_GAMMA, _MIX_1, _MIX_2 = np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64)
_ONE, _12, _27, _30, _31 = np.array([1, 12, 27, 30, 31], np.uint64)


def fold(keys: np.ndarray, numbers: Array) -> np.ndarray:
    """For each key, output number `numbers` of the SplitMix64 generator that it seeds."""
    bits = keys + (np.array(numbers, np.uint64, ndmin=1) + _ONE) * _GAMMA
    bits = (bits ^ (bits >> _30)) * _MIX_1
    bits = (bits ^ (bits >> _27)) * _MIX_2
    return bits ^ (bits >> _31)


def _uniform(keys: np.ndarray, salts: np.ndarray) -> np.ndarray:
    return ((fold(keys[:, None], salts) >> _12) + 0.5) * 2.0**-52


def lane_keys(seed: int, stream: int, lanes: np.ndarray) -> np.ndarray:
    require_whole("a seed", seed, 0, bits=256)
    return fold(np.random.SeedSequence(int(seed), spawn_key=[stream]).generate_state(1, np.uint64), lanes)


HOST = Random(np, fold, _uniform, ndtri)

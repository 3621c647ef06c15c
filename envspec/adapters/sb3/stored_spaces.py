"""Writes the spaces of an SB3 policy as plain data, so that reading the policy needs none of SB3's pickles."""

import base64
import importlib
import io
import pickle
from typing import Any

import numpy as np
from gymnasium import spaces

Space = spaces.Space[Any]

_SPACES = {"Box", "Dict", "Discrete", "MultiBinary", "MultiDiscrete"}
_NUMPY_PARTS = {"dtype", "ndarray", "scalar", "_reconstruct", "_frombuffer"}


def space_to_data(space: Space) -> dict[str, Any]:
    """Describe one of the spaces that SB3 takes. Its discrete ones count from 0."""
    if isinstance(space, spaces.Dict):
        return {"kind": "dict", "parts": [[key, space_to_data(part)] for key, part in space.items()]}
    if isinstance(space, spaces.Box):
        ends = {"low": _end_to_data(space.low), "high": _end_to_data(space.high)}
        return {"kind": "box", "shape": list(space.shape), "dtype": str(space.dtype)} | ends
    if isinstance(space, spaces.Discrete):
        return {"kind": "discrete", "n": int(space.n)}
    if isinstance(space, spaces.MultiDiscrete):
        return {"kind": "multi_discrete", "n": space.nvec.tolist()}
    if isinstance(space, spaces.MultiBinary):
        return {"kind": "multi_binary", "n": np.asarray(space.n).tolist()}
    return {"kind": type(space).__name__}  # only a policy of the user's own takes it


def space_from_data(data: dict[str, Any]) -> Space:
    """Undo `space_to_data`."""
    kind = data["kind"]
    if kind == "dict":
        return spaces.Dict([(key, space_from_data(part)) for key, part in data["parts"]])
    if kind == "box":
        low = np.broadcast_to(np.array(data["low"], data["dtype"]), data["shape"])
        high = np.broadcast_to(np.array(data["high"], data["dtype"]), data["shape"])
        return spaces.Box(low, high, dtype=data["dtype"])
    discrete = {"discrete": spaces.Discrete, "multi_discrete": spaces.MultiDiscrete, "multi_binary": spaces.MultiBinary}
    return discrete[kind](data["n"])


def _end_to_data(end: np.ndarray) -> object:
    """One number stands for an end that is the same everywhere, as an image's is."""
    values = np.unique(end)
    return values.item() if len(values) == 1 else end.tolist()


def space_from_pickle(stored: str) -> Space:
    """Read a space from SB3's own entry, in a file whose record has none. It can build only spaces and arrays."""
    try:
        return _SpaceUnpickler(io.BytesIO(base64.b64decode(stored))).load()
    except (pickle.UnpicklingError, EOFError, ImportError) as error:
        raise ValueError(error) from None


class _Dropped:
    """Takes the place of a space's random generator, which a policy does not use."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


class _SpaceUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> object:
        if module.startswith("numpy.random."):
            return _Dropped
        if module.startswith("gymnasium.spaces.") and name in _SPACES:
            return getattr(spaces, name)
        is_array_part = module.partition(".")[0] == "numpy" and name in _NUMPY_PARTS
        if is_array_part or (module, name) == ("collections", "OrderedDict"):
            return getattr(importlib.import_module(module), name)
        raise pickle.UnpicklingError(f"a space names {module}.{name}")

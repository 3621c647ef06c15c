"""Runs MuJoCo Warp from JAX on a model and data that stay on the device.

MJX hands Warp the whole of its data in each physics step: hundreds of arrays, with the contacts and the constraints.
On a GPU, copying those takes as long as the physics. But a step follows from a lane's state and its drawn fields alone.
So here only those go in, as one flat array, and only what is read comes out. All else is room to work in, and a call's
result does not depend on what an earlier call has left there.

Each function of Warp's is captured as a CUDA graph on its first call, and only launched from then on.
"""

import hashlib
import pickle
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from operator import attrgetter
from typing import Any

import mujoco
import warp as wp

from envspec.compat.warp import mujoco_warp, put_model
from envspec.types import Array

_MOST_WORKSPACES = 32  # one that is dropped is made again when it is needed


@dataclass(frozen=True)
class WarpModel:
    """A nominal model, with each lane's share of the buffers. Equal models share their data on the device."""

    digest: str
    contacts: int
    rows: int
    model: mujoco.MjModel = field(compare=False)

    @classmethod
    def of(cls, model: mujoco.MjModel, contacts: int, rows: int) -> "WarpModel":
        """Identify a model by all of its bytes."""
        return cls(hashlib.sha256(pickle.dumps(model)).hexdigest(), contacts, rows, model)


@dataclass(frozen=True)
class Job:
    """One kind of call. Its input is the `fields`, the `given` arrays and then `repeats` rows of controls.

    Attributes:
        functions: The names of Warp's functions, which are called in turn for each row of controls.
        fields: The fields of the model that differ between the lanes.
        given: The arrays of the data that are set.
        wanted: Those that make up the output.
    """

    model: WarpModel
    lanes: int
    functions: tuple[str, ...]
    repeats: int
    fields: tuple[str, ...]
    given: tuple[str, ...]
    wanted: tuple[str, ...]


def run(job: Job, given: Array, size: int) -> Array:
    """Do a job while JAX traces. The input and the output, which has `size` numbers, are the bits of int32s."""
    if job not in _JOBS:
        _JOBS.append(job)
    (output,) = _from_jax()(_JOBS.index(job), given, output_dims=size)
    return output


_JOBS: list[Job] = []  # a compiled program can name one only by a number


@cache
def _from_jax() -> Any:
    return wp.jax_callable(_callback, graph_mode=wp.JaxCallableGraphMode.NONE)


def _callback(job: int, given: wp.array[wp.int32], output: wp.array[wp.int32]) -> None:
    """Warp calls this with JAX's stream and device as its own."""
    _workspace(job, str(given.device), given.size, output.size).run(given, output)


@lru_cache(_MOST_WORKSPACES)
def _workspace(job: int, device: str, input_size: int, output_size: int) -> "_Workspace":
    return _Workspace(_JOBS[job], device, input_size, output_size)


@lru_cache(_MOST_WORKSPACES // 4)
def _data(model: WarpModel, lanes: int, device: str) -> Any:
    return mujoco_warp().make_data(model.model, lanes, naconmax=lanes * model.contacts, njmax=model.rows)


class _Workspace:
    """One job on one device. JAX's arrays move between calls, and a graph's may not, so it keeps copies of its own."""

    def __init__(self, job: Job, device: str, input_size: int, output_size: int) -> None:
        self._job = job
        self._model = put_model(job.model.model, job.fields, job.lanes)
        self._data = _data(job.model, job.lanes, device)
        self._input = wp.zeros(input_size, dtype=wp.int32)
        self._output = wp.zeros(output_size, dtype=wp.int32)
        self._controls = _as_int32(self._data.ctrl)
        self._load = _captured(self._take_input)
        self._compute = _captured(self._call_functions)
        self._store = _captured(self._fill_output)

    def run(self, given: Any, output: Any) -> None:
        wp.copy(self._input, given)
        self._load()
        size = self._controls.size
        for offset in range(given.size - self._job.repeats * size, given.size, size):
            wp.copy(self._controls, given, src_offset=offset, count=size)
            self._compute()
        self._store()
        wp.copy(output, self._output)

    def _take_input(self) -> None:
        arrays = [attrgetter(name)(self._model) for name in self._job.fields]
        arrays += [getattr(self._data, name) for name in self._job.given]
        offset = 0
        for array in map(_as_int32, arrays):
            wp.copy(array, self._input, src_offset=offset, count=array.size)
            offset += array.size
        assert offset + self._job.repeats * self._controls.size == self._input.size
        self._data.overflow.zero_()  # Warp only ever sets these flags

    def _call_functions(self) -> None:
        for name in self._job.functions:
            getattr(mujoco_warp(), name)(self._model, self._data)

    def _fill_output(self) -> None:
        offset = 0
        for name in self._job.wanted:
            array = _as_int32(getattr(self._data, name))
            wp.copy(self._output, array, dest_offset=offset, count=array.size)
            offset += array.size
        assert offset == self._output.size


def _captured(function: Callable[[], None]) -> Callable[[], None]:
    """On a GPU, record the kernels that a function launches, without running them."""
    if not wp.get_device().is_cuda:
        return function
    with wp.ScopedCapture() as capture:
        function()
    return partial(wp.capture_launch, capture.graph)


def _as_int32(array: Any) -> Any:
    """View the memory of an array, which must outlive the view."""
    size = array.size * wp.types.type_size_in_bytes(array.dtype) // 4
    return wp.array(ptr=array.ptr, dtype=wp.int32, shape=size, device=array.device)

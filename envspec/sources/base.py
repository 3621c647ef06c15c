"""What a source is, and the simplest ones."""

import math
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import mujoco
import numpy as np

from envspec.arrays import flat
from envspec.physics.contact_sensors import own_sensors
from envspec.physics.elements import Elements
from envspec.physics.terrain.ground import Ground
from envspec.sources.data_arrays import blank_arrays
from envspec.sources.keys import SourceKeys
from envspec.sources.table import SOURCES
from envspec.sources.view import Physics, TrialArrays
from envspec.types import Array, Namespace


class Trial(NamedTuple):
    """What trying a source has shown: the shape and the dtype of one lane's values, and the arrays that it reads."""

    shape: tuple[int, ...]
    dtype: np.dtype
    arrays: frozenset[str]


class Source(ABC):
    """Some values that are computed from a simulation. A subclass needs only `read`, and must be able to pickle.

    Attributes:
        model: The nominal model.
        over: How its values after the physics steps of a policy step combine.
        labels: A name for each value, where the model has names for them.
        origin: Where its values are, if it only picks them from one place: an array of MuJoCo's data, or "obs". It is
            "function" for the user's code, and otherwise empty.
        columns: The values that it picks there.
    """

    origin = ""
    columns: np.ndarray | None = None

    def __init__(self, model: mujoco.MjModel, over: str) -> None:
        self.model = model
        self.over = over

    @abstractmethod
    def read(self, physics: Physics) -> Array:
        """Compute (lanes, *shape) values for some independent lanes. Always read the same arrays, and change none."""

    @cached_property
    def trial(self) -> Trial:
        """Its shape, its dtype and the arrays that it reads."""
        return self.tried(self.read)

    @property
    def labels(self) -> tuple[str, ...] | None:
        return None

    @property
    def sensors(self) -> Sequence[int]:
        """The sensors that it depends on, if it reads `sensordata`."""
        return range(own_sensors(self.model))

    @property
    def is_recorded(self) -> bool:
        """Whether it needs every physics step of a policy step, and not just the last."""
        return self.over != "last"

    def tried(self, read: Callable[[Physics], Array]) -> Trial:
        """Run a function on one lane of zeros."""
        arrays = TrialArrays(self.model, blank_arrays(self.model), 1)
        with np.errstate(all="ignore"):
            values = read(Physics(np, self.model, arrays, 1))
        return Trial(values.shape[1:], values.dtype, frozenset(arrays))


class Remembering(Source):
    """A source whose value after a physics step follows from its value before that, as the time since a touch does."""

    @abstractmethod
    def first(self, xp: Namespace, reading: Array) -> Array:
        """Return the value at an episode's start, given what `read` gives there."""

    @abstractmethod
    def advance(self, xp: Namespace, before: Array, reading: Array) -> Array:
        """Return the value after one more physics step, given what `read` gives after it."""

    @property
    def is_recorded(self) -> bool:
        return True


class Request(NamedTuple):
    """A built-in source as a spec asks for it.

    Attributes:
        name: Its key in `SOURCES`.
        elements: All the elements of its type.
        chosen: The indices of those that `select` has chosen, in order.
        keys: What stands beside the `from`, with the source's own keys.
        ground: The model's terrain, if it has one.
    """

    name: str
    model: mujoco.MjModel
    elements: Elements
    chosen: list[int]
    keys: SourceKeys
    over: str
    ground: Ground | None = None


class ElementSource(Source):
    """A built-in source. It gives equally many values for each row of the chosen elements, element after element."""

    def __init__(self, request: Request) -> None:
        super().__init__(request.model, request.over)
        self.chosen = np.array(request.chosen)
        self._elements = request.elements._replace(aliases={})  # which could not be pickled

    @property
    def labels(self) -> tuple[str, ...] | None:
        if len(self.trial.shape) > 1:  # such as an image
            return None
        rows = sum(len(self._elements.rows[index]) for index in self.chosen)
        elements = self._elements.with_rows_of(self.trial.shape[0] // rows)
        return tuple(label for index in self.chosen for label in elements.row_labels(index))


class Rows(ElementSource):
    """The chosen elements' rows of an array, which its row in the table names or computes."""

    columns: np.ndarray

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._name = request.name
        read = SOURCES[request.name].read
        self.origin = read if isinstance(read, str) else ""

        size = math.prod(self.tried(self._every_row).shape)
        elements = request.elements.with_rows_of(size // request.elements.rows[-1].stop)
        self.columns = np.array([column for index in request.chosen for column in elements.rows[index]])

    def read(self, physics: Physics) -> Array:
        return flat(self._every_row(physics))[:, self.columns]

    @property
    def sensors(self) -> Sequence[int]:
        return self.chosen.tolist() if self.origin == "sensordata" else super().sensors

    def _every_row(self, physics: Physics) -> Array:
        read = SOURCES[self._name].read  # looked up each time, as a lambda cannot be pickled
        return getattr(physics, read) if isinstance(read, str) else read(physics)


class Motion(Source):
    """A bare model's own `obs`, for a spec that takes it `over` the physics steps."""

    origin = "obs"

    def __init__(self, model: mujoco.MjModel, over: str) -> None:
        super().__init__(model, over)
        self.columns = np.arange(model.nq + model.nv)

    def read(self, physics: Physics) -> Array:
        return physics.xp.concatenate([physics.qpos, physics.qvel], axis=1)


def built_in_source(request: Request) -> Source:
    """Make the source that a row of the table stands for."""
    read = SOURCES[request.name].read
    if isinstance(read, str) and ":" in read:
        return pkgutil.resolve_name(read)(request)
    return Rows(request)

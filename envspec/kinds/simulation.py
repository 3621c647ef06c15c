"""What each engine needs of a batch of simulations, beyond `stages.simulation.Simulation`.

A kind's simulation derives from the class of its engine, and is made by `kinds.making.make_simulation`.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from envspec.physics.rendering import Pose
from envspec.stages.simulation import Simulation, Start, State
from envspec.types import Array

Info = dict[str, Any]
"""The info of one env, or of a vector env."""


class HostSimulation(Simulation[Start, None]):
    """A batch that is stepped from Python, and keeps its state in itself. It takes `(plan, opened, lanes, **options)`.

    The engine sets `lane_ids`, which are what error messages call the lanes.
    """

    lane_ids: np.ndarray

    @property
    @abstractmethod
    def infos(self) -> Sequence[Info]:
        """Each env's own last info. They are the envs' own objects, and must not be changed."""

    @abstractmethod
    def with_reset_arguments(
        self, start: Start, rows: Sequence[int], seeds: Mapping[int, int], options: Sequence[Info | None]
    ) -> Start:
        """Add what the caller of `reset` has given for the envs themselves to what `prepare` gave for the lanes `rows`.

        `seeds` take the place of some lanes' own, and `options` has those of every lane's reset.
        """

    @abstractmethod
    def restart(self, rows: Sequence[int], start: Start) -> None:
        """Reset some lanes from what `prepare` gave for them. The next `step` will skip them.

        That step must show each of them as the reset has left it, with a reward of zero and no ending.
        """

    @abstractmethod
    def ask(self, request: str, rows: Sequence[int], arguments: Sequence[tuple[object, ...]]) -> list[Any]:
        """Reach into the envs of some lanes, as a vector env's `get_attr`, `set_attr` and `call` do.

        For a "get", a "set" and a "call", each lane's arguments are (name,), (name, value) and (name, args, kwargs).
        """

    def picture(self, row: int) -> np.ndarray | Pose:
        """Give the env's own image of a lane, or the pose for envspec to draw. The `render_mode` is "rgb_array"."""
        return self.ask("call", [row], [("render", (), {})])[0]

    @abstractmethod
    def close(self) -> None:
        """Release the envs."""


class JaxSimulation(Simulation[Start, State]):
    """A batch whose methods are pure, so JAX can trace them. It takes `(plan, opened)`, for any number of lanes."""

    @abstractmethod
    def physics(self, state: State, name: str) -> Array | None:
        """Read "qpos", "qvel", "mocap_pos" or "mocap_quat" from a state or a stack of them; None without a model."""

    def keep_for_checks(self) -> None:
        """Let `physics` read what `envspec check` needs too. Call this before anything is traced.

        An env does not call it: users store its states, and one more array would shut out those that they have.
        """

    @abstractmethod
    def zero_metrics(self, lanes: int) -> dict[str, Array]:
        """Make the env's own metrics as they are before any step: zeros in the form of `StepResult.env_metrics`."""

"""Lets the host engine run a JAX env, so that every trainer of Gymnasium's envs can take any kind.

The lanes' states stay on the device, and each step is one jitted call. Only the channels come back to the host.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from envspec.arrays import replace_lanes, select, tree_map, unstack
from envspec.compat.forks import require_jax_threads
from envspec.errors import EnvspecError, listing
from envspec.kinds.base import OpenedEnv
from envspec.kinds.simulation import HostSimulation, Info, JaxSimulation
from envspec.physics.rendering import POSE, render_frames
from envspec.plan.edits import in_model
from envspec.plan.plan import Plan
from envspec.stages.simulation import Control, Fields, GivenState, InitialState, JointChanges, SimOutput, StepResult
from envspec.types import Array

# A reset is compiled for one number of lanes. Few lanes end in each step, so that is a share of them, or this many.
_SHARE_IN_A_RESET = 16
_FEWEST_IN_A_RESET = 8
_IMAGE_SIZE = 480


class Start(NamedTuple):
    """What some episodes start from. The attributes are those of `InitialState`, with JAX's form of the keys."""

    key: np.ndarray
    task: Array | None
    fields: Fields
    joints: JointChanges | None


class SimulationOnHost(HostSimulation[Start]):
    """A `JaxSimulation` with its state. Each env's info is its own metrics of the last step."""

    def __init__(
        self,
        simulation: JaxSimulation[Any, Any],
        plan: Plan,
        opened: OpenedEnv,
        lanes: int,
        render_mode: str | None = None,
    ) -> None:
        modes = ["rgb_array"] if opened.simulator else []
        if render_mode not in (None, *modes):
            hint = 'use "rgb_array"' if modes else "only an env with a MuJoCo model can be rendered on a JAX kind"
            raise EnvspecError(f"the env has no render_mode {render_mode!r}; {hint}")
        self._simulation = simulation
        self._edits = plan.edits
        self._opened = opened
        self.lane_ids = np.arange(lanes)
        metadata: dict[str, object] = {"render_modes": modes}
        if opened.period:
            metadata["render_fps"] = max(1, round(1 / opened.period))
        self._attributes = {"metadata": metadata, "render_mode": render_mode}
        self._group_size = min(lanes, max(_FEWEST_IN_A_RESET, lanes // _SHARE_IN_A_RESET))
        self._state: object = None
        self._metrics: dict[str, Any] = tree_map(np.array, simulation.zero_metrics(lanes))
        self._drawn: list[Fields] = [{}] * lanes  # each lane's fields of the model, if it may be rendered
        self._restarted: tuple[np.ndarray, SimOutput] | None = None
        self._prepare = jax.jit(self._prepared)
        self._step = jax.jit(self._stepped)
        self._set_state = jax.jit(simulation.set_state)
        self._place = jax.jit(_placed, donate_argnums=0)

    @cached_property
    def infos(self) -> Sequence[Info]:
        return unstack(tree_map(np.array, self._metrics), len(self.lane_ids))

    def prepare(self, initial: InitialState) -> Start:
        count = len(initial.key)
        fields, joints = tree_map(
            lambda each: np.broadcast_to(each, (count, *each.shape[1:])), (initial.fields, initial.joints)
        )
        return Start(_raw_keys(initial.key), initial.task, fields, joints)

    def with_reset_arguments(
        self, start: Start, rows: Sequence[int], seeds: Mapping[int, int], options: Sequence[Info | None]
    ) -> Start:
        given = {name for row in rows for name in options[row] or {}}
        if given:
            raise EnvspecError(f"a JAX env's reset takes no options, and got {listing(given)}; draw attr.NAME instead")
        keys = start.key.copy()
        for place, row in enumerate(rows):
            if row in seeds:
                keys[place] = _raw_keys(seeds[row] % 2**64)
        return start._replace(key=keys)

    def reset(self, state: None, lanes: Array | None, start: Start) -> tuple[None, SimOutput]:
        require_jax_threads()
        rows = np.arange(len(self.lane_ids)) if lanes is None else np.asarray(lanes)
        outputs = []
        for first in range(0, len(rows), self._group_size):
            group = np.minimum(first + np.arange(self._group_size), len(rows) - 1)  # the last is repeated to fill it
            fresh, output = self._prepare(tree_map(itemgetter(group), start))
            if self._state is None:
                self._state = jax.tree.map(lambda each: jnp.repeat(each[:1], len(self.lane_ids), axis=0), fresh)
            self._state = self._place(self._state, rows[group], fresh)
            outputs.append(output)

        zeros = tree_map(lambda values: np.zeros_like(values[rows]), self._metrics)
        self._set_metrics(replace_lanes(np, rows, zeros, self._metrics))
        if self._attributes["render_mode"]:
            drawn = in_model(start.fields, self._edits)
            for place, row in enumerate(rows):
                self._drawn[row] = {name: each[[place]] for name, each in drawn.items()}
        return None, tree_map(lambda *parts: np.concatenate(parts)[: len(rows)], *outputs)

    def restart(self, rows: Sequence[int], start: Start) -> None:
        lanes = np.asarray(rows)
        _, output = self.reset(None, lanes, start)
        self._restarted = (lanes, output)

    def set_state(self, state: None, lanes: Array | None, given: GivenState) -> tuple[None, SimOutput]:
        require_jax_threads()
        count = len(self.lane_ids)
        rows = np.arange(count) if lanes is None else np.asarray(lanes)

        # One compilation serves any choice of lanes, so the others get a row too, which is not used.
        places = np.zeros(count, int)
        places[rows] = np.arange(len(rows))
        for_all = tree_map(lambda values: np.asarray(values)[places], given)
        self._state, output = self._set_state(self._state, np.isin(np.arange(count), rows), for_all)
        return None, tree_map(lambda values: np.asarray(values)[rows], output)

    def step(self, state: None, control: Control) -> tuple[None, StepResult]:
        require_jax_threads()
        skipped = np.zeros(len(self.lane_ids), bool) if control.skipped is None else control.skipped
        self._state, on_device = self._step(self._state, control._replace(skipped=skipped))
        result: StepResult = tree_map(np.array, on_device)
        if self._restarted:
            rows, output = self._restarted
            self._restarted = None
            result = result._replace(output=replace_lanes(np, rows, output, result.output))
        self._set_metrics(result.env_metrics)
        return None, result._replace(reward=np.asarray(result.reward, float), env_metrics={})

    def trace(self, result: StepResult) -> Array:
        return self._simulation.trace(result)

    def ask(self, request: str, rows: Sequence[int], arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        return [self._answer(request, row, *own) for row, own in zip(rows, arguments, strict=True)]

    def close(self) -> None:
        """A JAX env holds nothing."""

    def __reduce__(self) -> str:
        raise EnvspecError("an env of a JAX kind cannot be copied or pickled; make another one from the pipeline")

    def _prepared(self, start: Start) -> tuple[object, SimOutput]:
        initial = InitialState(start.key, start.task, 0, start.fields, {}, start.joints)
        return self._simulation.reset(None, None, self._simulation.prepare(initial))

    def _stepped(self, state: object, control: Control) -> tuple[object, StepResult]:
        """The skipped lanes keep their state, and get no reward, no ending and no metrics."""
        assert control.skipped is not None
        new, result = self._simulation.step(state, control)
        given = {name: getattr(result, name) for name in ("reward", "terminated", "truncated", "env_metrics")}
        cleared = select(jnp, control.skipped, tree_map(jnp.zeros_like, given), given)
        return select(jnp, control.skipped, state, new), result._replace(**cleared)

    def _set_metrics(self, metrics: dict[str, Any]) -> None:
        self._metrics = metrics
        vars(self).pop("infos", None)

    def _answer(self, request: str, row: int, name: str, *rest: Any) -> object:
        if request == "call" and name == "render":
            if self._attributes["render_mode"]:
                return self._render(row, *rest[0], **rest[1])
            return None
        if request == "set" or name not in self._attributes:
            hint = 'its draws are in info["params"]'
            cause = "the lanes of a JAX env are no objects with attributes of their own"
            raise AttributeError(f"{name!r}: {cause}; {hint}")
        return self._attributes[name]

    def _render(
        self, row: int, height: int = _IMAGE_SIZE, width: int = _IMAGE_SIZE, camera: str | int = -1
    ) -> np.ndarray:
        found = {name: self._simulation.physics(self._state, name) for name in POSE}
        pose = {name: np.asarray(values)[[row]] for name, values in found.items() if values is not None}
        model = self._opened.require_simulator("rendering").model
        return render_frames(model, self._drawn[row], pose, height, width, camera)[0]


def _raw_keys(numbers: Array | int) -> np.ndarray:
    """The two halves of each 64-bit number, as `jax.random.PRNGKey` makes them of a seed."""
    whole = np.asarray(numbers, np.uint64)
    return np.stack([whole >> np.uint64(32), whole], axis=-1).astype(np.uint32)


def _placed(state: object, rows: Array, fresh: object) -> object:
    return jax.tree.map(lambda everyone, some: everyone.at[rows].set(some), state, fresh)

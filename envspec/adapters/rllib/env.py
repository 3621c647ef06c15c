"""Converts the host engine's observations to the form that RLlib's modules take.

RLlib's default networks take one image or one vector, so any other observation is flattened, and an action mask travels
beside it in a dict. `Setup` does the conversion, both for `RLlibEnv` in training and for the trained policy.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorWrapper
from gymnasium.vector.utils import batch_space

from envspec.adapters.groups import select_group
from envspec.arrays import one_hot
from envspec.engines.host.vector import HostEnv
from envspec.kinds.spaces import levels_of
from envspec.pipeline import Pipeline, program_of
from envspec.plan.plan import Plan
from envspec.stats.statistics import Stats
from envspec.types import Array, ArrayTree

MASK = "action_mask"
OBSERVATIONS = "observations"


@dataclass(frozen=True, eq=False, repr=False)
class Setup:
    """The arguments of `configure`, which reach every env runner in `env_config`.

    It is not a mapping, so RLlib's deep merge of `env_config` cannot mix two of them. Checkpoints store its fields.
    """

    pipeline: Pipeline
    variant: str
    group: str | None  # as `group_key` gives it
    stats: Stats  # at the start of training

    def __deepcopy__(self, memo: object) -> Self:
        return self  # RLlib copies its config many times, and each copy of a pipeline would bind the env again

    def __getstate__(self) -> dict[str, object]:
        # The cached properties stay out, so that a checkpoint does not depend on the classes of the plan.
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def plan(self) -> Plan:
        """The training plan."""
        return program_of(self.pipeline).plan(program_of(self.pipeline).training)

    @cached_property
    def space(self) -> spaces.Space[object]:
        """The space of one lane's observation, as the module receives it."""
        space = self._group_space
        if not _is_image(space):
            space = spaces.Box(-np.inf, np.inf, (spaces.flatdim(space),), np.float32)
        if not self.plan.wiring.mask:
            return space
        return spaces.Dict({MASK: spaces.Box(0, 1, (self.plan.layout.actions.width,), np.int8), OBSERVATIONS: space})

    def encode(self, obs: ArrayTree, mask: Array | None) -> ArrayTree:
        """Convert a batch of the spec's observations to one of `space`. The mask is ignored if the spec has none."""
        obs = select_group(obs, self.group)
        obs = np.asarray(obs) if _is_image(self._group_space) else _flattened(self._group_space, obs)
        if not self.plan.wiring.mask:
            return obs
        return {MASK: np.asarray(mask, np.int8), OBSERVATIONS: obs}

    @cached_property
    def _group_space(self) -> spaces.Space[object]:
        return select_group(self.plan.wiring.observation_space, self.group)


class RLlibEnv(VectorWrapper):
    """Encodes a vector env's observations, and seeds it only once: at the first reset, with `first_seed()`."""

    def __init__(self, env: HostEnv, setup: Setup, first_seed: Callable[[], int | None]) -> None:
        super().__init__(env)
        self._setup = setup
        self._first_seed = first_seed
        self._has_started = False
        self.single_observation_space = setup.space
        self.observation_space = batch_space(setup.space, env.num_envs)

    def reset(self, *, seed: object = None, options: dict[str, object] | None = None) -> tuple[Any, dict[str, object]]:
        # RLlib's seed is no use: it is the run's plus the runner's index, which neighbouring runs would share, and it
        # comes again whenever whole episodes are sampled, which would replay them.
        seed = None if self._has_started else self._first_seed()
        self._has_started = True
        obs, info = self.env.reset(seed=seed, options=options)
        return self._setup.encode(obs, info.get("action_mask")), info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, object]]:
        obs, reward, terminated, truncated, info = self.env.step(actions)
        return self._setup.encode(obs, info.get("action_mask")), reward, terminated, truncated, info


def _is_image(space: spaces.Space[object]) -> bool:
    return isinstance(space, spaces.Box) and len(space.shape) == 3


def _flattened(space: spaces.Space[object], values: Any) -> np.ndarray:
    """Flatten each lane's observation to a vector, with its parts in order of key and discrete values one-hot."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        keys = sorted(space.spaces) if isinstance(space, spaces.Dict) else range(len(space))
        return np.concatenate([_flattened(space[key], values[key]) for key in keys], axis=1)  # type: ignore[index]
    values = np.asarray(values).reshape(len(values), -1)
    levels = levels_of([space])
    if levels:
        return np.asarray(one_hot(np, values, levels))
    return values.astype(np.float32)

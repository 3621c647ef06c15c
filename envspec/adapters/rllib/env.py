"""The host engine as RLlib's modules expect an env."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorWrapper
from gymnasium.vector.utils import batch_space

from envspec.adapters.groups import pick
from envspec.compiler.readings import levels_of
from envspec.engines.host.vector import HostEnv
from envspec.pipeline import Pipeline
from envspec.plan.plan import Plan
from envspec.stages.arrays import one_hot
from envspec.stages.statistics import Stats

MASK, OBSERVATIONS = "action_mask", "observations"


@dataclass(frozen=True, eq=False, repr=False)
class Setup:
    """What `configure` was given. It is no mapping, so RLlib's deep merge of `env_config` cannot mix two of them."""

    pipeline: Pipeline
    variant: str
    group: str | None
    stats: Stats

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # RLlib copies its config many times, and each copy of a pipeline would bind the env again

    def __getstate__(self) -> dict[str, object]:
        # The cached properties stay out, so that a checkpoint does not depend on the classes of the plan.
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __setstate__(self, state: dict[str, object]) -> None:
        # The first release stored the cached properties too. Its plan may not fit today's engine, so it is dropped.
        vars(self).update({field.name: state[field.name] for field in fields(self)})

    @cached_property
    def plan(self) -> Plan:
        return self.pipeline._program.plan(self.pipeline._program.training)

    @cached_property
    def space(self) -> spaces.Space[Any]:
        """Of one lane, as the module meets it."""
        seen = self._seen
        if not _is_image(seen):
            seen = spaces.Box(-np.inf, np.inf, (spaces.flatdim(seen),), np.float32)
        if not self.plan.wiring.mask:
            return seen
        return spaces.Dict({MASK: spaces.Box(0, 1, (self.plan.layout.actions.width,), np.int8), OBSERVATIONS: seen})

    def encode(self, obs: Any, mask: Any) -> Any:
        """A batch of envspec's observations in the form of `space`."""
        obs = pick(obs, self.group)
        obs = np.asarray(obs) if _is_image(self._seen) else _flattened(self._seen, obs)
        return {MASK: np.asarray(mask, np.int8), OBSERVATIONS: obs} if self.plan.wiring.mask else obs

    @cached_property
    def _seen(self) -> spaces.Space[Any]:
        return pick(self.plan.wiring.observation_space, self.group)


class RLlibEnv(VectorWrapper):
    def __init__(self, env: HostEnv, setup: Setup, first_seed: Callable[[], int | None]) -> None:
        super().__init__(env)
        self._setup, self._first_seed, self._has_started = setup, first_seed, False
        self.single_observation_space = setup.space
        self.observation_space = batch_space(setup.space, env.num_envs)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        # RLlib's seed is no use: it is the run's plus the runner's index, which neighbouring runs would share, and it
        # comes again whenever whole episodes are sampled, which would replay them.
        seed, self._has_started = None if self._has_started else self._first_seed(), True
        obs, info = self.env.reset(seed=seed, options=options)
        return self._setup.encode(obs, info.get("action_mask")), info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(actions)
        return self._setup.encode(obs, info.get("action_mask")), reward, terminated, truncated, info


def _is_image(space: spaces.Space[Any]) -> bool:
    return isinstance(space, spaces.Box) and len(space.shape) == 3


def _flattened(space: Any, values: Any) -> np.ndarray:
    """RLlib's default networks take only an image or a vector. Parts come by sorted key, and discrete ones one-hot."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        keys = sorted(space.spaces) if isinstance(space, spaces.Dict) else range(len(space))
        return np.concatenate([_flattened(space[key], values[key]) for key in keys], axis=1)  # type: ignore[index]
    values = np.asarray(values).reshape(len(values), -1)
    return one_hot(np, values, levels) if (levels := levels_of([space])) else values.astype(np.float32)

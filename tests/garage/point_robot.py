"""A point on a line that may reach its goal early. Its observation shows the parameters that it really has."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

ACTIONS = {
    "box": spaces.Box(-1, 1, (1,)),
    "discrete": spaces.Discrete(2),
    "multi_discrete": spaces.MultiDiscrete([2, 2]),
}


class PointRobot(gymnasium.Env[Any, Any]):
    metadata = {"render_modes": ["ansi"]}  # noqa: RUF012 - Gymnasium's convention

    def __init__(
        self,
        reach: float = 0.0,
        fails_at: int = 0,
        gives_up_at: int = 0,
        actions: str = "box",
        render_mode: str | None = None,
    ) -> None:
        self.observation_space, self.action_space = spaces.Box(-np.inf, np.inf, (4,)), ACTIONS[actions]
        self.goal, self.wind, self.wear = 0.0, 0.0, 0.0
        self.reach, self.fails_at, self.gives_up_at, self.render_mode = reach, fails_at, gives_up_at, render_mode

    def set_task(self, task: float) -> None:
        self.goal = task

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.position, self.steps = self.np_random.uniform(-0.1, 0.1), 0
        return self._observe(), {"legal": np.ones(2, bool)}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.position += 0.1 * float(np.clip(action, -1, 1).sum()) + self.wind
        self.steps += 1
        distance = abs(self.position - self.goal)
        arrived = bool(distance < self.reach)
        # Keys that come and go, and shapes that change, as in real envs.
        info = {"arrived": arrived, "legal": np.ones(2, bool), f"step {self.steps}": [0] * self.steps}
        return self._observe(), -distance, arrived or self.steps == self.fails_at, self.steps == self.gives_up_at, info

    def render(self) -> Any:
        return f"at {self.position:.2f}"

    def _observe(self) -> np.ndarray:
        return np.array([self.position, self.goal, self.wind, self.wear], np.float32)


def goals() -> tuple[list[float], list[float]]:
    return [0.25, 0.5], [-0.75]


def with_bonus(env: gymnasium.Env[Any, Any]) -> gymnasium.Env[Any, Any]:
    return gymnasium.wrappers.TransformReward(env, lambda reward: float(reward) + 100)

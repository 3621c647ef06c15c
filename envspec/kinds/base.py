"""What the compiler may ask of an env, whatever its kind.

A kind answers these questions with an `OpenedEnv`, from one env that it has made for the purpose. Running many envs is
the job of the kind's `Simulation`. Whatever the env cannot do, or fails at, is raised as a `Mistake`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from envspec.kinds.recipe import Recipe
from envspec.kinds.spaces import Space
from envspec.physics.attributes import AttributeHints
from envspec.physics.backends import WARP
from envspec.physics.simulator import Simulator
from envspec.plan.edits import Attribute, Edit, Storage
from envspec.spec.diagnostics import Code, Mistake


class OpenedEnv(ABC):
    """One env, opened so that a spec can be bound to it.

    Attributes:
        simulator: Its MuJoCo model with the backend that steps it, or None if it has none.
        limit: The time limit that its registry gives, in env steps.
        default_length: The time limit in policy steps that applies where there is no other.
        period: The seconds of one env step, if it tells them.
        attribute_hints: What envspec knows of its attributes.
        how_to_add_a_model: The hint for a spec that needs a MuJoCo model, if the env has none.
        own_repeat: The action repeat that the env's config asks of its trainer.
        is_bare_model: Whether it is only a MuJoCo model, whose physics steps envspec takes itself. It then has no
            reward of its own, and an action can change between two physics steps.
        model_hash: For such a model, a hash of it as it was compiled.
        warnings: What opening it has found that is no error, with paths from the spec's root.
    """

    recipe: Recipe
    observation_space: Space
    action_space: Space
    simulator: Simulator | None
    limit: int | None
    default_length: int | None = None
    period: float | None
    attribute_hints = AttributeHints()
    how_to_add_a_model = "keep a Brax System, or an mjx.Model and its MjModel, in the env's attributes"
    own_repeat = 1
    is_bare_model = False
    model_hash: str | None = None
    warnings: Sequence[Mistake] = ()

    @property
    def can_overflow(self) -> bool:
        """Whether its backend is Warp, whose buffers for contacts and constraints have fixed sizes."""
        return self.simulator is not None and self.simulator.backend == WARP

    @abstractmethod
    def info_space(self, key: str) -> Space:
        """Give a space that holds the dotted `key` of the env's info, if the env ever gives it. It may have to run."""

    @abstractmethod
    def result_space(self, origin: str, name: str) -> Space:
        """Give the space of what a "function" or one of the env's "method"s returns, as `origin` says."""

    @abstractmethod
    def require_tasks(self, tasks: list[object], drawn: list[Edit]) -> None:
        """Check that the env's `set_task` takes the tasks of `tasks.from`, and that no term overwrites them."""

    @abstractmethod
    def require_input(self, storage: Storage, nominal: np.ndarray) -> None:
        """Check that the env takes a write-only target, by giving it the term's `nominal` in the draws' dtype."""

    def nominal(self, field: str) -> np.ndarray:
        """Look up, in float64, what a field of the MuJoCo model or a linked target is without any draw."""
        return self.require_simulator(field).nominal(field)

    def attribute(self, path: str) -> np.ndarray:
        """Look up, in float64, what the dotted attribute after "attr." is without any draw, if it can be drawn."""
        raise Mistake(Code.UNSUPPORTED, f"this kind of env cannot draw {Attribute(path)}", "draw a named target")

    def model_field(self, attribute: str) -> str | None:
        """Find the field of the env's MuJoCo model that a dotted attribute leads to, or None if it leads elsewhere."""
        return None

    def require_drawn_start_pose(self, field: str, bodies: dict[int, str]) -> None:  # noqa: B027 - C MuJoCo has one model
        """Check that a reset takes "body_pos" or "body_quat" of these mocap and free bodies from the drawn model."""

    @abstractmethod
    def require_start_state(self, shows_own_output: bool) -> None:
        """Check that `start` terms can change the state from which the env's episodes begin.

        If the first observation reads the env's own observation or info, the env must make those from the new state.
        """

    def why_never_reached(self, length: int) -> Mistake | None:
        """Warn if the env ends each episode before `length` env steps, by a limit that envspec cannot lift."""
        return None

    def why_period_moves(self, path: str) -> Mistake | None:
        """Warn if a drawn attribute sets the control period, which the layout records as fixed."""
        return None

    @abstractmethod
    def controls_after(self, action: np.ndarray) -> np.ndarray | None:
        """Give MuJoCo's `ctrl` after a reset and one step with an action of the env's own, or None if it has none."""

    def holds_integers(self, path: str) -> bool:
        """Say whether the env needs whole draws of an attribute as integers. A kind that converts them says no."""
        return False

    def require_simulator(self, what: str) -> Simulator:
        """Get the env's MuJoCo model, for something that cannot do without one, and that `what` names in words."""
        if not self.simulator:
            message = f"{what} needs a MuJoCo model, and this env has none"
            raise Mistake(Code.UNSUPPORTED, message, self.how_to_add_a_model)
        return self.simulator

    def close(self) -> None:  # noqa: B027 - only envs on the host hold anything
        """Release the env. What has been asked before can still be asked."""


def period_moves(path: str, period: float) -> Mistake:
    """Describe a drawn attribute that sets the control period, whose nominal seconds are `period`."""
    message = (
        f"{Attribute(path)} sets the control period, but the layout and its fingerprint keep the nominal {period:g} s, "
        "and delays, pushes and the time limit still count steps"
    )
    return Mistake(Code.AMBIGUOUS, message, "for latency, draw actions.delay; for another period, set env.kwargs")


def stale_first_observation(method: str) -> Mistake:
    """Describe an env whose reset does not go through the `method` in which envspec can change its start state."""
    message = (
        f"the env's reset does not set its state in one call of `{method}`, so its first observation would be stale"
    )
    hint = "observe MuJoCo's own sources, such as joint.position, in place of `obs` and `info`; or use the kind mujoco"
    return Mistake(Code.UNSUPPORTED, message, hint, on_key=True)


def overwrites_task(field: str) -> Mistake:
    """Describe a field that both the env's `set_task` and a randomize term change."""
    message = f"set_task changes {field}, and a randomize term would overwrite that"
    return Mistake(Code.CONFLICT, message, "remove the term, or make the task from terms with `per: task`")

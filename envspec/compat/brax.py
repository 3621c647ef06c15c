"""Brax's private names, and the patches that it needs on newer versions of JAX and MuJoCo."""

import inspect
import traceback
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from envspec.compat.private import private

_AGENTS_PACKAGE = "brax.training.agents."
_ARGUMENTS_OF_EVERY_TRAINER = {"environment", "episode_length", "network_factory", "wrap_env_fn"}
_SAC_CANNOT_RESTORE = ("0.14.2",)  # it does not copy the restored params to the devices


def registered_envs() -> list[str]:
    """Return the names of the envs in Brax's registry."""
    from brax import envs

    return list(private(envs, "_envs", "brax"))


def backend_of(env: object) -> str | None:
    """Name the physics backend of an env without its wrappers, or return None if it is no `PipelineEnv`."""
    return vars(env).get("_backend")


class _WithSolmix:
    """A model as Brax's `validate_model` expects it, with the weights that MuJoCo 4.1 removed. All are the default."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self.geom_solmix = np.ones(model.ngeom)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)


@cache
def supply_solmix() -> None:
    """Let Brax's own backends run on MuJoCo 4.1 and later. They read `geom_solmix`, but only to refuse its use."""
    import mujoco
    from brax.io import mjcf

    if not hasattr(mujoco.MjModel, "geom_solmix"):
        validate = mjcf.validate_model
        vars(mjcf)["validate_model"] = lambda model: validate(_WithSolmix(model))


class TrainCall(NamedTuple):
    """A call to the `train` of one of Brax's trainers, or of a user's copy: its module, and its arguments by now."""

    module: str
    options: dict[str, Any]

    @property
    def algorithm(self) -> str | None:
        """The name of Brax's algorithm, such as "ppo", or None if the function is a user's copy."""
        if not self.module.startswith(_AGENTS_PACKAGE):
            return None
        return self.module.removeprefix(_AGENTS_PACKAGE).partition(".")[0]


def running_train_call() -> TrainCall | None:
    """Return the innermost call to a trainer's `train` that is under way, or None if there is none.

    Brax tells an env nothing of the options that `train` was given, and some of them would silently undo a spec. The
    trainers run unmodified, so the call stack is the only place where those options can be read.
    """
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        code = frame.f_code
        if code.co_name != "train":
            continue
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        if _ARGUMENTS_OF_EVERY_TRAINER.issubset(names):
            values = frame.f_locals
            return TrainCall(frame.f_globals.get("__name__", ""), {name: values.get(name) for name in names})
    return None


def device_axis() -> str:
    """Return the name of the axis over which Brax's trainers map their devices."""
    from brax.training.agents.ppo import train

    return private(train, "_PMAP_AXIS_NAME", "brax")


def sac_can_restore() -> bool:
    """Return whether the SAC of the installed Brax can go on from a checkpoint."""
    import brax

    return brax.__version__ not in _SAC_CANNOT_RESTORE


def supply_device_put_replicated() -> None:
    """Add `jax.device_put_replicated`, which Brax's trainers call, on the versions of JAX that have removed it."""
    import jax

    if tuple(jax.__version_info__[:2]) >= (0, 10):
        vars(jax).setdefault("device_put_replicated", device_put_replicated)


def device_put_replicated(tree: object, devices: Sequence[object]) -> object:
    """Give each array a first axis with a copy on each device, as JAX's function of this name did before 0.10."""
    import jax
    import jax.numpy as jnp

    sharding = jax.NamedSharding(jax.sharding.Mesh(np.array(devices), ("devices",)), jax.P("devices"))
    return jax.tree.map(lambda leaf: jax.device_put(jnp.stack([leaf] * len(devices)), sharding), tree)

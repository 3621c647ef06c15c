"""The table of the kinds of env. It only names modules, so the front end can read it without importing a simulator."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

EngineName = Literal["host", "jax"]


class Kind(NamedTuple):
    """One value of `env.kind`.

    Attributes:
        opener: The "module:callable" that takes a `Recipe`, makes the env, and returns it as a `kinds.base.OpenedEnv`.
        simulation: The "module:class" of its batch of simulations. See `kinds.simulation`.
        engine: The engine that runs it: "host" steps NumPy arrays in Python, and "jax" traces pure functions.
        checks: The module whose `CHECKS` are the first that `envspec check` runs on it.
        wrappers_read_time_limit: Whether a wrapper may read the time limit when it is made. Variants with different
            limits then cannot share an env.
        shared_lanes: If its lanes cost next to nothing to make or to leave idle, how many of them the variants of an
            evaluation share by default.
        options: The options of its simulation that the factories take, each with its type and its default as code.
        extra: The extra of envspec's that installs its library, with the packages that this stands for.
        other_backends: The rows that stand for it when `env.backend` is not the default.
    """

    opener: str
    simulation: str
    engine: EngineName
    checks: str
    wrappers_read_time_limit: bool = False
    shared_lanes: int | None = None
    options: tuple[tuple[str, str, str], ...] = ()
    extra: tuple[str, str] | None = None
    other_backends: Mapping[str, "Kind"] | None = None


_VMAPPED = "envspec.kinds.jax_env.simulation:VmappedSimulation"
_POOL = "envspec.kinds.gymnasium.simulation:PoolSimulation"
_JAX_CHECKS = "envspec.checks.jax_env"
_BESIDE_C_MUJOCO = "envspec.checks.agreement"

WARP_EXTRA = ("warp", "warp-lang")
GAME_KIND = "pgx"
"""The kind whose envs may have an opponent."""
MODEL_KIND = "mujoco"
"""The kind whose env is a bare model, and whose objective the spec defines."""

KINDS = {
    "brax": Kind("envspec.kinds.brax:open_env", _VMAPPED, "jax", _JAX_CHECKS),
    "playground": Kind("envspec.kinds.playground:open_env", _VMAPPED, "jax", _JAX_CHECKS),
    "gymnax": Kind("envspec.kinds.gymnax:open_env", _VMAPPED, "jax", _JAX_CHECKS, extra=("gymnax", "gymnax")),
    "jumanji": Kind(
        "envspec.kinds.jumanji:open_env", _VMAPPED, "jax", _JAX_CHECKS, extra=("jumanji", "jumanji dm-tree")
    ),
    GAME_KIND: Kind("envspec.kinds.pgx:open_env", _VMAPPED, "jax", "envspec.checks.games", extra=("pgx", "pgx")),
    "gymnasium": Kind(
        "envspec.kinds.gymnasium.opened:OpenedGymnasiumEnv",
        _POOL,
        "host",
        "envspec.checks.gymnasium",
        wrappers_read_time_limit=True,
        options=(("workers", "int", "0"),),
    ),
    MODEL_KIND: Kind(
        "envspec.kinds.mujoco.opened:OpenedModel",
        "envspec.kinds.mujoco.native:BatchSimulation",
        "host",
        "envspec.checks.native",
        shared_lanes=512,
        options=(("threads", "int | None", "None"),),
        other_backends={
            "mjx": Kind(
                "envspec.kinds.mujoco:open_on_mjx",
                "envspec.kinds.mujoco.mjx:MjxSimulation",
                "jax",
                _BESIDE_C_MUJOCO,
            ),
            "warp": Kind(
                "envspec.kinds.mujoco:open_on_mjx",
                "envspec.kinds.mujoco.warp:WarpSimulation",
                "jax",
                _BESIDE_C_MUJOCO,
                extra=WARP_EXTRA,
            ),
        },
    ),
}

"""The table of the kinds of env. It only names modules, so the front end can read it without importing a simulator."""

from typing import Literal, NamedTuple

EngineName = Literal["host", "jax"]


class Kind(NamedTuple):
    """One value of `env.kind`.

    Attributes:
        opener: The "module:function" that takes a `Recipe`, makes the env, and returns it as a `kinds.base.OpenedEnv`.
        simulation: The "module:class" of its batch of simulations. See `kinds.simulation`.
        engine: The engine that runs it: "host" steps NumPy arrays in Python, and "jax" traces pure functions.
        checks: The module whose `CHECKS` are the first that `envspec check` runs on it.
        wrappers_read_time_limit: Whether a wrapper may read the time limit when it is made. Variants with different
            limits then cannot share an env.
    """

    opener: str
    simulation: str
    engine: EngineName
    checks: str
    wrappers_read_time_limit: bool = False


_VMAPPED = "envspec.kinds.jax_env.simulation:VmappedSimulation"
_POOL = "envspec.kinds.gymnasium.simulation:PoolSimulation"

KINDS = {
    "brax": Kind("envspec.kinds.brax:open_env", _VMAPPED, "jax", "envspec.checks.jax_env"),
    "playground": Kind("envspec.kinds.playground:open_env", _VMAPPED, "jax", "envspec.checks.jax_env"),
    "gymnasium": Kind(
        "envspec.kinds.gymnasium.opened:open_env",
        _POOL,
        "host",
        "envspec.checks.gymnasium",
        wrappers_read_time_limit=True,
    ),
}

"""Tries draws on twins of a JAX env, and refuses those that would be lost or shared between lanes."""

import jax
import jax.numpy as jnp
import numpy as np

from envspec.arrays import tree_map
from envspec.errors import describe_failure
from envspec.kinds.jax_env.lane import LaneRunner
from envspec.kinds.jax_env.states import RAW_KEY, EnvState, physics
from envspec.kinds.recipe import users_code
from envspec.kinds.spaces import zero_action
from envspec.physics.elements import FREE
from envspec.plan.edits import Storage
from envspec.spec.diagnostics import Code, Mistake
from envspec.types import Array


def first_step(runner: LaneRunner, storage: Storage, value: Array, key: Array) -> EnvState:
    """Reset a twin that has one drawn value, and take a step with the zero action."""
    env = runner.twin({}, outside={storage: value})
    return env.step(env.reset(key), tree_map(jnp.asarray, zero_action(runner.action_space)))


def require_traceable(runner: LaneRunner, attribute: Storage, nominal: np.ndarray) -> None:
    """Each lane has its own value, so the env cannot use it for a shape, a loop's length or an `if`."""
    try:
        jax.eval_shape(lambda value, key: first_step(runner, attribute, value, key), nominal, RAW_KEY)
    except Exception as error:
        cause = describe_failure(error).splitlines()[0]
        message = f"the env cannot take a traced value of {attribute}: {cause:.200}"
        hint = "only a value that goes into array operations can be drawn; for any other, vary env.kwargs in a variant"
        raise Mistake(Code.UNSUPPORTED, message, hint) from error


def require_unshared(runner: LaneRunner, setter: Storage, nominal: np.ndarray) -> None:
    """A value that is written into an object which the twins share outlives its trace, and JAX can tell that."""

    def apply_only(value: Array) -> None:
        runner.twin({}, outside={setter: value})

    try:
        with jax.checking_leaks():
            jax.eval_shape(apply_only, nominal)
    except Exception as error:
        if "Leaked trace" not in str(error):
            raise
        message = f"{setter} writes into an object that the env's copies share, so all lanes would get one draw"
        raise Mistake(Code.UNSUPPORTED, message, "assign a changed copy of it to the env") from None


def require_drawn_start_pose(runner: LaneRunner, field: str, bodies: dict[int, str]) -> None:
    """Refuse a draw of the pose of a mocap body or a free body, if the env's reset passes over it.

    The model only says where such a body starts. From then on its pose is in the data, which `reset` may well make
    from the `MjModel`, and that has no draw.
    """
    model = runner.require_simulator(field).model
    columns = np.arange(3) if field == "body_pos" else np.arange(3, 7)
    mocap = {body: model.body_mocapid[body] for body in bodies if model.body_mocapid[body] >= 0}
    free = {}
    for joint in np.flatnonzero(model.jnt_type == FREE):
        if model.jnt_bodyid[joint] in bodies:
            free[model.jnt_bodyid[joint]] = model.jnt_qposadr[joint] + columns
    if not (mocap or free):
        return

    @jax.jit
    def poses(shift: np.ndarray) -> dict[int, Array]:
        qpos0 = jnp.asarray(runner.own("qpos0"))
        for cells in free.values():
            qpos0 = qpos0.at[cells].add(shift)
        state = runner.twin({field: runner.own(field) + shift, "qpos0": qpos0}).reset(jax.random.PRNGKey(0))
        found: dict[int, Array] = {}
        for name, indices in ((field.replace("body_", "mocap_"), mocap), ("qpos", free)):
            values = physics(state, name)
            if values is not None:
                found |= {int(body): values[index] for body, index in indices.items()}
        return found

    shift = np.linspace(0.2, 0.5, len(columns))  # uneven, so that it turns a quaternion and does not just scale it
    with users_code("running the env's reset"):
        before = poses(0 * shift)
        after = poses(shift)
    for body in mocap | free:
        if np.array_equal(before.get(body, ()), after.get(body, ())):
            raise _lost_pose(bodies[body], "mocap" if body in mocap else "free", on_warp=runner.can_overflow)


def _lost_pose(body: str, kind: str, on_warp: bool) -> Mistake:
    message = f"{body} is a {kind} body, and the env's reset does not take its pose from the drawn model"
    if on_warp:  # whose `make_data` takes only an MjModel
        fix = "in the reset, copy the pose from the MJX model into the data"
    else:
        fix = "call mjx.make_data with the MJX model and not the MjModel"
        if kind == "free":
            fix += ", and start from its qpos0"
    return Mistake(Code.UNSUPPORTED, message, f"{fix}, or `exclude` the body", ("target",))

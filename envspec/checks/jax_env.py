"""The checks of a JAX env: that it is pure, that it compiles once, and that a neutral draw leaves its model as it is.

They only trace the env, and do not compile its reset or its step.
"""

from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np

from envspec.checks import contract
from envspec.checks.probe import LANES, Check, Probe, differ, neutral, one_of_each_form
from envspec.checks.verdicts import Failure
from envspec.engines.jax.env import JaxEnv
from envspec.engines.jax.random import JAX
from envspec.episodes.lanes import initial_state
from envspec.episodes.life import zero_actions
from envspec.episodes.sampling import UNPINNED, draw_episodes
from envspec.errors import listing
from envspec.kinds.jax_env.drawn_model import canonical, model_fields
from envspec.kinds.jax_env.opened import OpenedJaxEnv
from envspec.kinds.jax_env.states import RAW_KEY
from envspec.kinds.layers import layers
from envspec.plan.plan import Plan
from envspec.plan.values import DrawParameters
from envspec.stages.simulation import Fields
from envspec.types import Array, ArrayTree


def pure(probe: Probe) -> str:
    """Require that the env's reset and step depend on their arguments alone, and change nothing else."""
    program = probe.program
    opened = cast(OpenedJaxEnv, program.opened_env(program.training))
    blank = program.binding(program.training).wiring.zero_action

    def trace() -> object:
        def episode(key: Array, action: ArrayTree) -> object:
            env = opened.twin({})
            before = _attributes(env)
            state = env.step(env.reset(key), action)
            written = [name for name, value in _attributes(env).items() if before.get(name) != value]
            if written:
                hint = "under jit that happens once, not at every step: keep it in state.info"
                raise Failure(f"reset or step assigns to the env's {listing(written)}", hint)
            return state

        # JAX keeps its traces by function, so `episode` must be a new one each time.
        return jax.make_jaxpr(episode)(RAW_KEY, jax.tree.map(canonical, blank))

    try:
        with jax.checking_leaks():
            first = trace()
    except Exception as error:
        if "Leaked trace" not in str(error):
            raise
        # Under Brax's generalized backend, JAX's own caches hold on to tracers of the solver, jaxopt.
        if "jaxopt" not in str(error):
            holder = str(error).strip().rpartition("referred to by ")[2]
            raise Failure(f"reset or step leaks a tracer into {holder:.80}", "keep it in state.info") from None
        first = trace()
    if _constants(first) != _constants(trace()):
        hint = "under jit, Python's and NumPy's random numbers and counters become constants: use the key and the state"
        raise Failure("two traces of reset and step differ", hint)
    return "reset and step depend on their arguments alone"


def traced_once(probe: Probe) -> str:
    """Require that a step returns a state of the types that it takes, so that it is compiled only once."""
    program = probe.program
    plan = program.plan(program.training)
    env = JaxEnv(plan, program.opened_env(program.training), LANES)
    first = jax.eval_shape(env.reset, RAW_KEY)
    before = _types(first)
    after = _types(jax.eval_shape(env.step, first, zero_actions(np, plan, LANES)))
    changed = [path for path in before | after if before.get(path) != after.get(path)]
    if changed:
        hint = "make reset and step give it in one shape and dtype"
        raise Failure(f"step changes the type of state{listing(changed)}", hint)
    return "step returns the types that it takes, so it compiles once"


def neutral_draws(probe: Probe) -> str:
    """Require that a neutral draw gives the env its own model, to the bit. A pure env then steps as it does bare."""
    program = probe.program
    for variant in one_of_each_form(program):
        plan = probe.plan(neutral(variant))
        opened = cast(OpenedJaxEnv, program.opened_env(variant))

        def fields(values: DrawParameters, plan: Plan = plan, opened: OpenedJaxEnv = opened) -> Fields:
            # The values are arguments, so that nothing is worked out before it is traced.
            keys = jnp.zeros((1, 2), np.uint32)
            draws = draw_episodes(JAX, plan, values, keys, jnp.zeros(1, int), jnp.full(1, UNPINNED))
            return model_fields(opened, plan, initial_state(JAX, plan, values, draws))

        found = jax.jit(fields)(plan.values)
        changed = [path for path, values in found.items() if differ(np.asarray(values[0]), opened.own(path))]
        if changed:
            raise Failure(f"a neutral draw changes the model's {listing(changed)}", "report this")
    return "with neutral draws the env gets its own model, so it steps as the bare env does"


CHECKS: dict[str, Check] = {
    "pure": pure,
    "traced-once": traced_once,
    "layout": contract.layout,
    "seed": contract.seed,
    "neutral": neutral_draws,
}


def _types(state: object) -> dict[str, object]:
    """All that a compilation depends on, for each array by its path."""
    leaves = jax.tree.leaves_with_path(state)
    return {jax.tree_util.keystr(path): (leaf.shape, leaf.dtype, leaf.weak_type) for path, leaf in leaves}


def _attributes(env: object) -> dict[str, list[object]]:
    """What the env and its wrappers hold, one level deep, in a form that shows whether it has been assigned to."""
    found = {}
    for layer in layers(env):
        for name, value in vars(layer).items():
            is_cache = type(getattr(type(layer), name, None)).__name__ == "cached_property"
            if not is_cache:
                found[name] = _identities(value)
    return found


def _identities(value: object) -> list[object]:
    items = [value]
    if type(value) is dict:
        items = list(value.values())
    elif type(value) is list:
        items = value
    # Plain values are compared as such, but for a NaN, which would differ from itself.
    return [item if isinstance(item, int | float | str) and item == item else id(item) for item in items]


def _constants(traced: Any) -> list[str | bytes]:
    """Every number that is written into a trace, in order."""
    found: list[str | bytes] = [_bytes(value) for value in getattr(traced, "consts", [])]
    for equation in getattr(traced, "jaxpr", traced).eqns:
        found.append(equation.primitive.name)
        found += [_bytes(operand.val) for operand in equation.invars if hasattr(operand, "val")]
        for inner in jax.tree.leaves(list(equation.params.values()), is_leaf=lambda value: hasattr(value, "eqns")):
            if hasattr(inner, "eqns"):  # the body of a loop, a branch or a call
                found += _constants(inner)
    return found


def _bytes(value: Any) -> bytes:
    is_key = hasattr(value, "dtype") and jnp.issubdtype(value.dtype, jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(value) if is_key else value).tobytes()

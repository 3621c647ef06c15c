"""The checks of a JAX env. They trace it, and do not compile its reset or its step."""

from dataclasses import replace
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np

from envspec.checks.probe import LANES, Probe, differ, neutral
from envspec.checks.verdicts import Failure
from envspec.engines.jax.env import JaxEnv
from envspec.engines.jax.random import JAX
from envspec.errors import listing
from envspec.kinds.jax_env.simulation import Simulation
from envspec.kinds.jax_env.source import RAW_KEY, JaxSource
from envspec.kinds.layers import layers
from envspec.physics.edits import Fields
from envspec.plan.plan import Plan, Values
from envspec.stages import draws, episodes


def pure(probe: Probe) -> str:
    program = probe.program
    source: Any = program.source(program.training)
    blank = program.binding(program.training).wiring.blank_action

    def trace() -> Any:
        def episode(key: Any, action: Any) -> Any:
            env = source.twin({})
            before = _attributes(env)
            state = env.step(env.reset(key), action)
            if written := [name for name, value in _attributes(env).items() if before.get(name) != value]:
                hint = "under jit that happens once, not at every step: keep it in state.info"
                raise Failure(f"reset or step assigns to the env's {listing(written)}", hint)
            return state

        return jax.make_jaxpr(episode)(
            RAW_KEY, jax.tree.map(lambda zeros: jnp.asarray(zeros, float if zeros.dtype.kind == "f" else int), blank)
        )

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
    program = probe.program
    plan = program.plan(program.training)
    env = JaxEnv(plan, program.source(program.training), LANES)  # type: ignore[arg-type]
    first = jax.eval_shape(env.reset, RAW_KEY)
    second = jax.eval_shape(env.step, first, episodes.no_action(np, plan, LANES))
    types = [
        {jax.tree_util.keystr(k): (v.shape, v.dtype, v.weak_type) for k, v in jax.tree.leaves_with_path(s)}
        for s in (first, second)
    ]
    if changed := [path for path in types[0] | types[1] if types[0].get(path) != types[1].get(path)]:
        raise Failure(
            f"step changes the type of state{listing(changed)}", "make reset and step give it in one shape and dtype"
        )
    return "step returns the types that it takes, so it compiles once"


def neutral_draws(probe: Probe) -> str:
    """Require that a neutral draw gives the env its own model, to the bit. A pure env then steps as it does bare."""
    program = probe.program
    forms = {program.family(variant)[1]: variant for variant in reversed(program.training_and_variants)}
    for variant in reversed(forms.values()):
        plan, source = probe.plan(neutral(variant)), cast(JaxSource, program.source(variant))

        def fields(values: Values, plan: Plan = plan, source: JaxSource = source) -> Fields:
            held = replace(plan, values=values)  # as arguments, so that nothing is worked out before it is traced
            start = draws.draw_start(JAX, held, jnp.zeros((1, 2), np.uint32), jnp.zeros(1, int), draws.UNPINNED)
            return jax.vmap(source.completed, axis_size=1)(Simulation(plan, source).fields(held, start.draws))

        found = jax.jit(fields)(plan.values)
        if changed := [path for path, values in found.items() if differ(np.asarray(values[0]), source.own(path))]:
            raise Failure(f"a neutral draw changes the model's {listing(changed)}", "report this")
    return "with neutral draws the env gets its own model, so it steps as the bare env does"


def _attributes(env: Any) -> dict[str, Any]:
    def identity(value: Any) -> Any:
        items = value.values() if type(value) is dict else value if type(value) is list else [value]
        return [item if isinstance(item, int | float | str) and item == item else id(item) for item in items]

    return {
        name: identity(value)
        for layer in layers(env)
        for name, value in vars(layer).items()
        if not _is_cache(layer, name)
    }


def _is_cache(layer: Any, name: str) -> bool:
    return type(getattr(type(layer), name, None)).__name__ == "cached_property"


def _constants(traced: Any) -> list[Any]:
    """Every number that is written into a trace, in order."""
    found = [_bytes(value) for value in getattr(traced, "consts", [])]
    for equation in getattr(traced, "jaxpr", traced).eqns:
        found += [
            equation.primitive.name,
            *(_bytes(operand.val) for operand in equation.invars if hasattr(operand, "val")),
        ]
        for inner in jax.tree.leaves(list(equation.params.values()), is_leaf=lambda value: hasattr(value, "eqns")):
            found += _constants(inner) if hasattr(inner, "eqns") else []
    return found


def _bytes(value: Any) -> bytes:
    is_key = hasattr(value, "dtype") and jnp.issubdtype(value.dtype, jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(value) if is_key else value).tobytes()

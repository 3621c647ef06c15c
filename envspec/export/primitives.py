"""Says what each of JAX's primitives is in ONNX. `from_jax` reads these tables."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import Primitive

# Pi as a sum of three numbers. The first two have so few digits that a count of half turns multiplies them exactly.
_PARTS_OF_PI = (3.1415926218032837, 3.1786509424591713e-08, 1.2246467991473532e-16)

# ONNX's own Sin and Atan, which the rewrites below use only where they are good enough.
_SINE_NEAR_ZERO = Primitive("sine_near_zero")
_SINE_NEAR_ZERO.def_abstract_eval(lambda angle: angle)
_ROUGH_ATAN = Primitive("rough_atan")
_ROUGH_ATAN.def_abstract_eval(lambda slope: slope)

ELEMENTWISE = {
    **{name: name.capitalize() for name in ("abs", "add", "and", "ceil", "div", "erf", "exp", "floor", "log", "max")},
    **{name: name.capitalize() for name in ("min", "mul", "neg", "not", "or", "pow", "sign", "sqrt", "sub", "xor")},
    "add_any": "Add",
    "eq": "Equal",
    "ge": "GreaterOrEqual",
    "gt": "Greater",
    "le": "LessOrEqual",
    "logistic": "Sigmoid",
    "lt": "Less",
    "rem": "Mod",
    "tanh": "Tanh",
    _ROUGH_ATAN.name: "Atan",
    _SINE_NEAR_ZERO.name: "Sin",
}
"""Those that are one operator."""

REDUCTIONS = {
    "reduce_max": "ReduceMax",
    "reduce_min": "ReduceMin",
    "reduce_prod": "ReduceProd",
    "reduce_sum": "ReduceSum",
}

MOVEMENTS = {
    *("broadcast_in_dim", "concatenate", "copy", "dynamic_slice", "gather", "reshape", "rev", "slice", "split"),
    *("squeeze", "stack", "stop_gradient", "tile", "transpose", "unstack"),
}
"""Those that only choose and arrange values."""

INDEXED = ("dynamic_slice", "gather")
"""The movements whose operands after the first are indices."""

CALLS = {"closed_call": "call_jaxpr", "custom_jvp_call": "call_jaxpr", "jit": "jaxpr"}
"""Those that call another trace, each with the parameter that holds it."""


def _atan2(y: jax.Array, x: jax.Array) -> jax.Array:
    """onnxruntime has the arc tangent only in float32. One step of Newton's method gives it the digits of float64."""
    rough = _ROUGH_ATAN.bind((y / x).astype(jnp.float32)).astype(y.dtype)
    rough += jnp.where(x < 0, math.pi, 0) * (1 - 2 * (y < 0))
    sine = jnp.sin(rough)
    cosine = jnp.cos(rough)
    return jnp.where(x == 0, jnp.sign(y) * math.pi / 2, rough + (y * cosine - x * sine) / (x * cosine + y * sine))


def _sine(x: jax.Array, shift: float = 0) -> jax.Array:
    """The sine of `x + shift * pi`, with the right sign also next to its zeros.

    onnxruntime's own may have the wrong one there, and a gait's clock such as `sin(phase) > 0` lands on those zeros.
    """
    half_turns = jnp.floor(x / math.pi + (shift + 0.5))
    for part in _PARTS_OF_PI:
        x = x - (half_turns - shift) * part
    return _SINE_NEAR_ZERO.bind(x) * (1 - 2 * jnp.abs(lax.rem(half_turns, jnp.asarray(2, x.dtype))))


def _round(x: jax.Array, rounding_method: lax.RoundingMethod) -> jax.Array:
    below = jnp.floor(x)
    is_to_even = rounding_method == lax.RoundingMethod.TO_NEAREST_EVEN
    tie_goes_up = below % 2 == 1 if is_to_even else x > 0
    return below + ((x - below > 0.5) | ((x - below == 0.5) & tie_goes_up))


REWRITES: dict[str, Callable[..., jax.Array]] = {
    "acos": lambda x, **_: _atan2(jnp.sqrt((1 - x) * (1 + x)), x),
    "acosh": lambda x, **_: jnp.log(x + jnp.sqrt(x - 1) * jnp.sqrt(x + 1)),
    "asin": lambda x, **_: _atan2(x, jnp.sqrt((1 - x) * (1 + x))),
    "asinh": lambda x, **_: jnp.sign(x) * jnp.log(jnp.abs(x) + jnp.sqrt(x * x + 1)),
    "atan": lambda x, **_: _atan2(jnp.clip(x, -1e30, 1e30), jnp.ones_like(x)),  # Newton's step takes no infinity
    "atan2": _atan2,
    "atanh": lambda x, **_: jnp.log((1 + x) / (1 - x)) / 2,
    "cbrt": lambda x, **_: jnp.sign(x) * jnp.abs(x) ** (1 / 3),
    "clamp": lambda low, x, high: jnp.minimum(jnp.maximum(x, low), high),
    "cos": lambda x, **_: _sine(x, shift=0.5),
    "cosh": lambda x, **_: (jnp.exp(x) + jnp.exp(-x)) / 2,
    "erfc": lambda x: 1 - lax.erf(x),
    "exp2": lambda x, **_: 2.0**x,
    "expm1": lambda x, **_: jnp.exp(x) - 1,
    "integer_pow": lambda x, y: x ** float(y),
    "is_finite": lambda x: jnp.abs(x) < math.inf,
    "log1p": lambda x, **_: jnp.log(1 + x),
    "ne": lambda x, y: ~(x == y),
    "reduce_and": lambda x, axes, **_: x.astype(jnp.float32).prod(axes) > 0,
    "reduce_or": lambda x, axes, **_: x.astype(jnp.float32).sum(axes) > 0,
    "round": _round,
    "rsqrt": lambda x, **_: 1 / jnp.sqrt(x),
    "sin": lambda x, **_: _sine(x),
    "sinh": lambda x, **_: (jnp.exp(x) - jnp.exp(-x)) / 2,
    "square": lambda x: x * x,
    "tan": lambda x, **_: _sine(x) / _sine(x, shift=0.5),
}
"""Those that onnxruntime lacks, at least in float64 and to its last digits, written with the others."""

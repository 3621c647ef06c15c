"""Random expressions, each with a plain NumPy function of the actions so far that gives its value."""

import math

import mujoco
import numpy as np
from hypothesis import strategies as st

ELEMENTWISE = {
    "abs({})": np.abs, "square({})": np.square, "sin({})": np.sin, "cos({})": np.cos, "tanh({})": np.tanh,
    "sign({})": np.sign, "-({})": np.negative, "(not {})": lambda a: a == 0, "({})**2": lambda a: a * a,
    "exp(sin({}))": lambda a: np.exp(np.sin(a)), "log(1 + abs({}))": lambda a: np.log(1 + abs(a)),
    "sqrt(abs({}))": lambda a: abs(a) ** 0.5, "floor({})": np.floor, "({}) % 0.7": lambda a: a % 0.7,
    "asin(sin({}) / 2)": lambda a: np.arcsin(np.sin(a) / 2), "acos(sin({}) / 2)": lambda a: np.arccos(np.sin(a) / 2),
}  # fmt: skip
PAIRWISE = {
    "({}) + ({})": np.add, "({}) - ({})": np.subtract, "({}) * ({})": np.multiply, "minimum({}, {})": np.minimum,
    "({}) / (2 + sin({}))": lambda a, b: a / (2 + np.sin(b)), "maximum({}, {})": np.maximum,
    "atan2({}, 2 + abs({}))": lambda a, b: np.arctan2(a, 2 + abs(b)), "({}) < ({})": np.less, "({}) >= ({})": np.greater_equal,
    "({}) == ({})": np.equal, "({}) != ({})": np.not_equal, "({}) and ({})": np.logical_and, "({}) or ({})": np.logical_or,
    "0 < ({}) <= ({})": lambda a, b: (a > 0) & (a <= b), "clip({}, -0.5, abs({}))": lambda a, b: np.clip(a, -0.5, abs(b)),
    "where(({}) > 0, {}, 3)": lambda a, b: np.where(a > 0, b, 3),
}  # fmt: skip
RESHAPING = {
    "sum({})": np.sum, "mean({})": np.mean, "min({})": np.min, "max({})": np.max, "norm({})": np.linalg.norm,
    "any({})": np.any, "all({})": np.all, "({})[-1]": lambda a: a[-1], "({})[::-1]": lambda a: a[::-1],
    "[1, {}][:2]": lambda a: [1, a[0]], "dot([{}, 1][-2:], [2, 3])": lambda a: 2 * a[-1] + 3,
    "cross([{}, 2, 3][-3:], [0, 1, 5])[1:]": lambda a: np.cross([a[-1], 2, 3], [0, 1, 5])[1:],
    "norm([{}, 2, 3, 4][-4:], 2)": lambda a: [np.hypot(a[-1], 2), 5],
}  # fmt: skip
NAMES = {
    "action": lambda past: past[-1], "time": lambda past: len(past) - 1, "dt": lambda past: 0.01, "pi": lambda past: math.pi,
    "0.25": lambda past: 0.25, "True": lambda past: 1, "action[0]": lambda past: past[-1][0],
}  # fmt: skip


def vector(values):
    return np.atleast_1d(np.asarray(values, float))


def applied(form, *operands):
    """An expression is its text, with a function from one lane's actions so far to its value."""
    (text, function), (texts, functions) = form, zip(*operands, strict=True)
    return text.format(*(f"({each})" for each in texts)), lambda past: function(*(vector(f(past)) for f in functions))


def earlier(operand):
    text, function = operand
    return f"previous({text})", lambda past: vector(function(past[:-1] or past)) * (len(past) > 1)


def earlier_or(operand, first):
    text, function = earlier(operand)
    return f"{text[:-1]}, {first[0]})", lambda past: function(past) + vector(first[1](past)) * (len(past) == 1)


def one_of(table):
    return st.sampled_from(list(table.items()))


EXPRESSIONS = st.recursive(
    one_of(NAMES),
    lambda inner: (
        st.builds(applied, one_of(ELEMENTWISE | RESHAPING), inner)
        | st.builds(applied, one_of(PAIRWISE), inner, inner)
        | st.builds(earlier, inner)
        | st.builds(earlier_or, inner, one_of(NAMES))
    ),
    max_leaves=6,
)


def mju(name, width, *operands):
    result = np.zeros(width)
    getattr(mujoco, f"mju_{name}")(result, *(np.array(each, float) for each in operands))
    return result


def rotations():
    """MuJoCo's own functions on quaternions that follow the action. Its zeros at the start make `a` and `b` opposite."""
    a = "[action, 0.6, -0.8]", lambda past: np.array([*past[-1], 0.6, -0.8])
    b = "[action[1], -action[0], -0.6, 0.8]", lambda past: np.array([past[-1][1], -past[-1][0], -0.6, 0.8])
    fixed = "[0.5, -0.5, 0.5, 0.5]", lambda past: [0.5, -0.5, 0.5, 0.5]
    v = "[2, action]", lambda past: [2, *past[-1]]
    product = "quat_mul({}, {})", lambda a, b: mju("mulQuat", 4, a, b)
    turned = "quat_rotate({}, {})", lambda q, v: mju("rotVecQuat", 3, v, q)
    angle = "quat_angle({}, {})", lambda a, b: np.linalg.norm(mju("subQuat", 3, a, b))
    return [
        *(applied(form, *pair) for form in (product, angle) for pair in ((a, b), (fixed, b), (a, fixed), (a, a))),
        *(applied(turned, q, v) for q in (a, fixed)),
        applied(turned, a, ("[0, 0, -1]", lambda past: [0, 0, -1])),
        applied(("quat_inv({})", lambda q: mju("negQuat", 4, q)), a),
        applied(("quat_matrix({})", lambda q: mju("quat2Mat", 9, q)), a),
    ]


def every_form():
    action, older = ("action", NAMES["action"]), earlier(("action[0]", NAMES["action[0]"]))
    forms = [applied(form, action) for form in (ELEMENTWISE | RESHAPING).items()]
    forms.append(earlier_or(action, ("time + 7", lambda past: len(past) + 6)))
    return [*forms, *rotations(), *(applied(form, action, older) for form in PAIRWISE.items()), *NAMES.items()]

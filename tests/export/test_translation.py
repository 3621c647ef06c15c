"""The translation of JAX into ONNX, against NumPy and JAX themselves."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import pytest
from bare_models import observing, spec
from brax.training.networks import ACTIVATION
from expressions import EXPRESSIONS, every_form, vector
from graphs import Robot
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import envspec
from envspec.control_loop import ControlLoop
from envspec.export.from_jax import Traced, tensor_of, translate
from envspec.export.graph import Graph
from envspec.export.loop import build_graph
from envspec.export.memory import packed, unpacked
from envspec.export.network import Network
from envspec.expressions.operators import OPERATORS
from envspec.spec.diagnostics import Mistake
from envspec.stats.statistics import fresh_stats

pytestmark = pytest.mark.slow


def translated(function, rows):
    """What a function of one row gives in ONNX, for each of some rows."""
    graph = Graph()
    result = translate(graph, function, Traced.of(graph.input("memory", rows.shape[1:], ""), rows.shape[1:]))
    model = graph.finish("test", {"out": (tensor_of(graph, result), (result.columns.size,), "")})
    onnx.checker.check_model(model, full_check=True)
    return Robot(model.SerializeToString()).run({"memory": rows})["out"]


@pytest.mark.parametrize("name", sorted(ACTIVATION.keys() - {"compact", "one_hot"}))  # these two are no activations
def test_each_activation_that_brax_has_a_name_for(name):
    rows = np.random.default_rng(0).normal(0, [[0.01], [1], [8]], (3, 16)).astype(np.float32)
    expected = jax.vmap(ACTIVATION[name])(rows).reshape(3, -1)
    assert_allclose(translated(ACTIVATION[name], rows), expected, rtol=2e-6, atol=1e-6)


def assert_alike_in_float64(function, rows):
    """`function` takes the array library and a batch. The graph gives each result as the sum of two float32."""

    def in_two_parts(row):
        result = jnp.asarray(function(jnp, row.astype(jnp.float64)[None]), jnp.float64)[0]
        rest = jnp.where(jnp.isfinite(result), result - result.astype(jnp.float32), 0)
        return jnp.stack([result, rest]).astype(jnp.float32)

    with np.errstate(all="ignore"):
        expected = function(np, rows.astype(float)).astype(float)
    found = translated(in_two_parts, rows).astype(float).reshape(len(rows), 2, -1).sum(axis=1)
    assert_allclose(found, expected, rtol=1e-12, atol=1e-12)


SAMPLES = np.float32([0, 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 1e-4, 0.999, -0.3, 0.7, 7, np.nan])
NUMPYS = "acos acosh asin asinh atan atanh cbrt ceil cosh exp2 expm1 log10 log1p log2 reciprocal round sinh tan trunc"


@pytest.mark.parametrize("name", NUMPYS.split())
def test_each_of_numpys_functions_that_a_new_row_may_use(name):
    assert_alike_in_float64(lambda xp, rows: getattr(xp, name)(rows), SAMPLES[:, None])


def test_the_primitives_that_numpy_has_no_name_for():
    def mixed(row):
        return jnp.concatenate(
            [
                jax.lax.round(row),
                jax.lax.clamp(-1.0, row[0].astype(float), 1.0)[None],
                (row > 0) ^ (row > 1),
                row.prod()[None],
            ]
        ).astype(jnp.float32)

    rows = SAMPLES[:-2].reshape(-1, 2)
    rounded = np.sign(rows) * np.floor(abs(rows) + 0.5)
    expected = np.column_stack([rounded, rows[:, 0].clip(-1, 1), (rows > 0) ^ (rows > 1), rows.prod(axis=1)])
    assert_allclose(translated(mixed, rows), expected, rtol=1e-6)


def fitting_widths(rule, count, sizes):
    for widths in itertools.product([4, 3, 9, 6, 2, 1], repeat=count):
        try:
            rule.check("", widths, *sizes)
        except Mistake:
            continue
        return widths
    raise AssertionError("no widths fit this rule")


@pytest.mark.parametrize("key", OPERATORS)
def test_every_row_gives_the_width_of_its_rule_and_the_same_numbers_in_the_graph(key):
    row = OPERATORS[key]
    sizes = [2] * row.widths.sizes
    widths = fitting_widths(row.widths, len(row.arguments.split(",")) - len(sizes), sizes)
    rows = np.random.default_rng(0).choice(SAMPLES, (200, sum(widths)))

    def applied(xp, batch):
        return row.apply(xp, *xp.split(batch, np.cumsum(widths)[:-1], axis=1), *sizes)

    assert_alike_in_float64(applied, rows)
    for constant in range(len(widths) if len(widths) > 1 else 0):  # a constant operand has one row
        operands = [np.full((1 if index == constant else 5, width), 0.5) for index, width in enumerate(widths)]
        assert row.apply(np, *operands, *sizes).shape == (5, row.widths.width(widths, *sizes))
    assert applied(np, np.full((5, sum(widths)), 0.5)).shape == (5, row.widths.width(widths, *sizes))


def test_the_arc_tangent_in_every_quadrant_and_on_the_axes():
    rows = np.array([[y, x] for y in (-2, -1e-9, 0, 0.3) for x in (-3, 0, 1e-9, 0.7)], np.float32)
    expected = np.arctan2(*rows.astype(float).T)

    def excess(row):  # over the float32 that is nearest, which only float64 can tell
        angle = jnp.arctan2(*row.astype(jnp.float64))
        return jnp.stack([angle, angle - angle.astype(jnp.float32)]).astype(jnp.float32)

    assert_allclose(translated(excess, rows).astype(float).sum(axis=1), expected, atol=1e-13, rtol=0)


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_a_gaits_clock_has_numpys_sign_at_each_of_its_zeros(name):
    def clock(xp, steps):
        wave = getattr(xp, name)(2 * np.pi * (2.5 * steps.astype(np.float64) * 0.02 + np.array([0, 0.25, 0.5, 0.75])))
        return xp.concatenate([xp.sign(wave), wave - wave.astype(np.float32)], axis=-1).astype(np.float32)

    steps = np.float32([*range(-200, 2000), *range(10**7, 10**7 + 200)])[:, None]
    assert_allclose(translated(lambda row: clock(jnp, row), steps), clock(np, steps), atol=1e-14, rtol=0)


def test_the_arc_tangent_does_not_tell_a_negative_zero_from_zero():
    angles = {"atan2(-(0 * time), -1)": np.pi, "atan2(-(0 * time), -(0 * time))": 0, "atan2(0, -(0 * time))": 0}
    assert_exported([(text, lambda past, angle=angle: angle) for text, angle in angles.items()])
    body = spec(observing("signal.a")) | {"signals": {"a": f"[{', '.join(angles)}]"}}
    assert_allclose(envspec.load(body).make_runtime().observe({}), list(angles.values()), 1e-6)


def test_a_float64_comes_back_from_the_memory_to_the_bit():
    def difference(row):
        value = {"x": jnp.exp(row.astype(jnp.float64))[None]}
        return (unpacked(value, packed(value))["x"] == value["x"]).astype(jnp.float32)

    assert translated(difference, np.array([[-30, 0.1, 7, 60, 800]], np.float32)).all()


def test_an_operation_without_a_translation_is_refused_by_name():
    with pytest.raises(envspec.EnvspecError, match="JAX's operation cumsum cannot be exported"):
        translated(jnp.cumsum, np.ones((1, 3), np.float32))


def assert_exported(expressions):
    """A network that plays given actions, and keeps what it has seen as its carry, at the end of the memory."""
    body = spec(observing(*(f"signal.s{index}" for index in range(len(expressions)))))
    body["observations"]["script"] = {"terms": [{"name": "script", "from": "joint.position"}]}
    layout = envspec.load(body | {"signals": {f"s{index}": text for index, (text, _) in enumerate(expressions)}}).layout
    width = layout.group("policy").width
    network = Network(["policy", "script"], lambda _, inputs: [inputs.groups["script"], inputs.groups["policy"]], width)
    model = build_graph("test", ControlLoop(layout, network.groups), fresh_stats(layout), network)
    onnx.checker.check_model(model, full_check=True)
    robot, actions = Robot(model.SerializeToString(), 3), np.random.default_rng(0).uniform(-2, 2, (4, 3, 2))
    for step, action in enumerate(actions := actions.astype(np.float32)):
        assert_array_equal(robot.step({"script": action})["action"], action)
        for lane in range(3):
            past = [np.zeros(2), *actions[:step, lane].astype(float)]
            expected = np.concatenate([vector(function(past)) for _, function in expressions])
            assert_allclose(robot.memory[lane, -width:], expected, 1e-6, 1e-6, err_msg=str(layout.slots("policy")))


def test_every_operator_and_function_equals_plain_numpy():
    assert_exported(every_form())


@settings(max_examples=25)
@given(st.lists(EXPRESSIONS, min_size=1, max_size=3))
def test_a_random_expression_equals_plain_numpy(expressions):
    assert_exported(expressions)

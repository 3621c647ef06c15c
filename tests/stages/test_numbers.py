"""Statistics that survive a blow-up and a long run, and offsets that are too large for float32."""

import numpy as np
import pytest
from helpers import Rig, python, twin
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import envspec
from envspec.stats.host_updates import update_on_host
from envspec.stats.statistics import Moments, Stats
from envspec.tasks import make_collector

NORMALIZED = "observations: {policy: {normalize: true, terms: [{name: x, from: obs}]}}\n"
BLOW_UPS = {
    "in two steps": [1e9],
    "in four": [1e3, 1e6, 1e9],
    "downward": [-1e3, -1e6, -1e9],
    "slowly": 9 * 1.5 ** np.arange(1, 30),
    "to the end of float32": 9 * 2.0 ** np.arange(1, 120),
    "back and forth": 9 * 2.0 ** np.arange(1, 30) * np.sin(np.arange(1, 30)),
}


def learned(samples, failed=None):
    """The moments after each step of `samples`, which is (steps, lanes)."""
    moments, probation, history = Moments.of(0, 1, 0), None, []
    for step, batch in enumerate(samples):
        moments, probation = update_on_host(moments, probation, batch, None, None if failed is None else failed[step])
        history.append(moments)
    return history


@pytest.mark.parametrize("lanes", [1, 8])
@pytest.mark.parametrize("start", [0, 2, 80])
@pytest.mark.parametrize("values", BLOW_UPS.values(), ids=BLOW_UPS)
def test_a_blow_up_at_any_pace_and_time_leaves_the_statistics(values, start, lanes):
    samples = np.random.default_rng(0).normal(0, 9, (400, lanes))
    samples[start : start + len(values), 0] = values
    failed = np.zeros(samples.shape, bool)
    failed[start + len(values), 0] = True
    history = learned(samples, failed)
    spreads = np.sqrt([moments.variance for moments in history])
    assert 8 < spreads[-1] < 10
    assert abs(history[-1].mean) < 1.5
    assert start < 80 or spreads[start:].max() < 16


SLOW_BLOW_UPS = {
    "by 3% a step": 9 * 1.03 ** np.arange(1, 700),
    "on a plateau": np.full(300, 1e9),
    "on a plateau that swings": 1e9 * np.sin(np.arange(1, 300)),
    "in stages": np.repeat([1e3, 1e6, 1e9], 50),
}


@pytest.mark.parametrize(("lanes", "start"), [(1, 400), (8, 2), (8, 400)])
@pytest.mark.parametrize("name", SLOW_BLOW_UPS)
def test_a_blow_up_that_takes_its_time_leaves_the_statistics(name, lanes, start):
    end = start + len(SLOW_BLOW_UPS[name])
    samples, failed = np.random.default_rng(0).normal(0, 9, (end + 50, lanes)), np.zeros((end + 50, lanes), bool)
    samples[start:end, 0], failed[end, 0] = SLOW_BLOW_UPS[name], True
    spreads = np.sqrt([moments.variance for moments in learned(samples, failed)])
    assert 8 < spreads[-1] < 13
    if lanes > 1 or name == "by 3% a step":  # a single lane's plateau could be an honest shift until the NaN
        assert spreads[100:].max() < 20


def test_later_in_training_a_blow_up_of_one_percent_a_step_is_taken_out_too():
    samples, failed = np.random.default_rng(0).normal(0, 9, (3600, 64)), np.zeros((3600, 64), bool)
    samples[2000:3500, 0], failed[3500, 0] = 9 * 1.01 ** np.arange(1500), True
    assert np.sqrt(learned(samples, failed)[-1].variance) < 11


def test_a_lane_that_stays_far_from_the_others_for_good_is_learned_in_the_end():
    samples = np.random.default_rng(0).normal(0, 9, (1200, 8))
    samples[100:, 0] += 1e4
    last = learned(samples)[-1]
    assert_allclose([last.mean, last.variance], [samples.mean(), samples.var()])


def test_a_plateau_before_a_nan_does_not_shrink_the_other_lanes(load, kind):
    rig = Rig(load(kind, NORMALIZED, twin(kind, "Echo")), 8)
    values = np.random.default_rng(0).normal(0, 9, (120, 8)).astype(np.float32)
    values[50:100, 0], values[100, 0] = 1e9, np.nan
    for view in [rig.step(np.stack([step, 0 * values[0]], axis=1)) for step in values][45:]:
        assert 8 < np.sqrt(view.stats.observations["policy"].variance[0]) < 10


def test_blow_ups_that_keep_coming_in_several_lanes_do_not_add_up():
    samples, failed = np.random.default_rng(0).normal(0, 9, (2000, 8)), np.zeros((2000, 8), bool)
    for number, start in enumerate(range(10, 1950, 15)):
        samples[start : start + 20, number % 8], failed[start + 20, number % 8] = 9 * 3.0 ** np.arange(1, 21), True
    assert 8.5 < np.sqrt(learned(samples, failed)[-1].variance) < 9.7


HONEST = {
    "heavy tails": lambda rng, shape: rng.standard_cauchy(shape),
    "one-hot": lambda rng, shape: 1.0 * (rng.random(shape) < 0.01),
    "a rare jackpot": lambda rng, shape: rng.normal(0, 0.01, shape) + 1e4 * (rng.random(shape) < 0.01),
    "a shift": lambda rng, shape: rng.normal(size=shape) + 1e4 * (np.arange(shape[0]) > 90)[:, None],
    "a ramp": lambda rng, shape: np.arange(shape[0])[:, None] ** 2 + np.zeros(shape),
}


@settings(max_examples=30)
@given(st.sampled_from(sorted(HONEST)), st.integers(1, 6), st.integers(0, 99))
def test_honest_outliers_are_all_learned_in_the_end(name, lanes, seed):
    samples = HONEST[name](np.random.default_rng(seed), (200, lanes))
    samples = np.concatenate([samples, np.full((45, lanes), np.median(samples))])
    last = learned(samples)[-1]
    assert_allclose([last.count, last.mean, last.variance], [samples.size, samples.mean(), samples.var()], atol=1e-9)


@settings(max_examples=20)
@given(st.integers(1, 6), st.floats(1e-3, 20), st.integers(0, 99))
def test_ordinary_data_gives_the_plain_moments_at_every_step(lanes, spread, seed):
    samples = np.random.default_rng(seed).normal(3, spread, (60, lanes))
    failed = np.zeros(samples.shape, bool)
    failed[4, 0] = True  # a NaN without a blow-up before it costs no sample
    for step, moments in enumerate(learned(samples, failed), 1):
        assert_allclose([moments.mean, moments.variance], [samples[:step].mean(), samples[:step].var()], atol=1e-9)


def test_a_lane_that_blows_up_does_not_shrink_the_others(load, kind):
    rig = Rig(load(kind, NORMALIZED + "rewards: {normalize: {gamma: 0.5}}", twin(kind, "Echo")), 8)
    values = np.random.default_rng(0).normal(0, 9, (100, 8)).astype(np.float32)
    values[50:54, 0] = 1e3, 1e6, 1e9, np.nan
    views = [rig.step(np.stack([step, -np.abs(step)], axis=1)) for step in values][45:]
    for view in views:
        assert 8 < np.sqrt(view.stats.observations["policy"].variance[0]) < 10
        assert 5 < np.sqrt(view.stats.returns.variance) < 8
    assert views[-1].errors["nan"].tolist() == [1] + [0] * 7


def test_the_repeated_last_observation_of_a_blow_up_stays_out_too(load):
    env = load("gymnasium", NORMALIZED, "engine_envs:Echo").make_train(1)
    env.reset(seed=0)
    for value in [*np.random.default_rng(0).normal(0, 9, 80), 1e3, 1e9, np.nan, *[9, -9] * 20]:
        env.step([[value, 0]])
    assert 8 < np.sqrt(env.stats.observations["policy"].variance[0]) < 10


def test_statistics_that_are_put_in_during_a_probation_replace_the_old_ones(load, kind):
    pipeline = load(kind, NORMALIZED, twin(kind, "Echo"))
    rig, stats = Rig(pipeline, 2), Stats({"policy": Moments.of([1], [4], 10**6)}, None, pipeline.layout)
    rig.step([[500.0, 0], [-500.0, 0]])
    if rig.on_host:
        rig.env.stats = stats
    else:
        rig.state = rig.state.replace(stats=Rig(pipeline, 2, stats=stats).state.stats)
    moments = rig.step().stats.observations["policy"]
    assert_allclose([moments.mean[0], moments.variance[0]], [1, 4], rtol=1e-4)


def test_the_collector_leaves_a_blow_up_out_of_its_statistics(load, kind):
    body = NORMALIZED + "rewards: {normalize: {gamma: 0.5}}\nepisode: {length: 40}\ntasks: {from: 'engine_envs:tasks'}"
    script = np.random.default_rng(0).normal(0, 9, (3, 40)).astype(np.float32)
    script[0, 10:14] = 1e3, 1e6, 1e9, np.nan

    def policy(values):
        def act(obs, mask, key, step):
            return values[step][:, None].repeat(2, axis=1), step + 1

        return envspec.Policy(act, lambda lanes: np.zeros(lanes, np.int32))

    stats = make_collector(load(kind, body, twin(kind, "Echo")), policy, 1, per_task=True)(script, [0, 1, 2], 0).stats
    assert 7 < np.sqrt(stats.observations["policy"].variance[0]) < 11
    assert 7 < np.sqrt(stats.returns.variance) < 13


@pytest.mark.slow
def test_a_constant_normalizes_to_zero_under_an_optimizing_jit(write):
    code = """
    import sys, jax, numpy as np, envspec
    for path, lanes in zip(sys.argv[1:], (8, 8, 41)):
        env = envspec.load(path).make_train(lanes)
        state = jax.jit(env.reset)(jax.random.key(0))
        print(float(np.abs(state.obs).max()))
    """
    specs = [write("brax", NORMALIZED, "engine_envs:JaxEcho", base=base) for base in (9.81, 0.1, 9.81)]
    found = python(code, *specs, JAX_DISABLE_MOST_OPTIMIZATIONS="0", XLA_FLAGS="")
    assert found.split()[-3:] == ["0.0"] * 3


@pytest.mark.slow
def test_the_running_mean_keeps_moving_in_float32(load):
    import jax

    env = load("brax", NORMALIZED + "episode: {length: 100000}", "engine_envs:JaxEcho", base=100.0).make_train(4)
    actions = np.zeros((60_000, 4, 2), np.float32)
    actions[30_000:, :, 0] = 0.1
    state, _ = jax.lax.scan(
        lambda state, action: (env.step(state, action), None), env.reset(jax.random.key(0)), actions
    )
    assert_allclose(state.stats.observations["policy"].mean, 100.05, atol=2e-5)
    assert_allclose(state.obs, 1, atol=1e-3)


def one_term(term, group=""):
    return f"observations: {{policy: {{{group} terms: [{{name: x, from: obs, {term}}}]}}}}"


@pytest.mark.parametrize(
    ("term", "group", "expected"),
    [
        ("offset: 5400000", "", [0.3]),
        ("offset: 5400000.2, scale: 10", "", [1]),
        ("offset: 5400000, delay: 1", "history: 2,", [0, 0.1]),
        ("offset: 5400000, bias: {uniform: [0.01, 0.01]}", "", [0.31]),
        ("offset: 5400000, noise: {uniform: [0.01, 0.01]}", "flatten: false,", [0.31]),
        ("offset: 5400000, dropout: 1", "", [-5400000]),
        ("offset: 5400000", "normalize: true,", [(0.3 - 0.4 / 3) / np.std([0, 0.1, 0.3])]),
    ],
)
def test_a_large_offset_comes_off_before_the_cast_to_float32(load, term, group, expected):
    rig = Rig(load("gymnasium", one_term(term, group), "engine_envs:Echo", base=5.4e6), 1)
    rig.step([[0.1, 0]])
    assert_allclose(rig.step([[0.3, 0]]).obs[0], expected, atol=1e-5)


def test_the_runtime_keeps_the_digits_of_a_large_offset_and_the_fingerprint_does_not(load, tmp_path):
    exact, rounded = (load("gymnasium", one_term(f"offset: {o}"), "engine_envs:Echo") for o in (5400000.2, 5400000))
    envspec.save_stats(tmp_path / "stats.json", exact.make_train().stats)
    layout = envspec.load_stats(tmp_path / "stats.json").layout
    assert_allclose(envspec.Runtime(layout).observe({"x": [5400000.3]}), 0.1, atol=1e-6)
    assert layout.fingerprint == rounded.layout.fingerprint


@pytest.mark.slow
@pytest.mark.parametrize(("x64", "action", "expected"), [(True, 0.3, 0.11), (False, 0.5, 0.31)])
def test_jax_takes_off_an_offset_that_float32_cannot_hold(load, x64, action, expected):
    import jax

    with jax.enable_x64(x64):
        body = one_term("offset: 5400000.2, bias: {uniform: [0.01, 0.01]}")
        rig = Rig(load("brax", body, "engine_envs:JaxEcho", base=5.4e6), 1)
        assert_allclose(rig.step([[action, 0]]).obs, [[expected]], atol=1e-6)


def test_a_float64_env_gets_a_small_action_beside_a_large_offset(load):
    rig = Rig(load("gymnasium", "actions: {offset: 5400000}", "engine_envs:Echo"), 1)
    assert_array_equal(rig.step(np.array([[0.125, 0]], np.float32)).obs, [[5400000.125]])


def test_normalize_does_not_recover_what_float32_has_lost(load):
    rig = Rig(load("gymnasium", NORMALIZED, "engine_envs:Echo", base=5.4e6), 1)
    assert [rig.step([[value, 0]]).obs.item() for value in (0.1, 0.2)] == [0, 0]

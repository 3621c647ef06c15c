"""The observation and action stages, on both engines and against a naive implementation."""

import json

import models
import numpy as np
import pytest
from helpers import END, Rig, commands, only_diagnostic, python, series, spec_text
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats as scipy_stats

import envspec
from envspec.stats.statistics import Moments, Stats

TWO_TERMS = "observations: {policy: {history: %s, terms: [{name: A, from: 'obs[0]'}, {name: B, from: info.counter}]}}"


def test_history_comes_by_frame_or_by_term(load, kind):
    by_frame, by_term = load(kind, TWO_TERMS % 2), load(kind, TWO_TERMS % "{length: 2, order: term}")
    assert Rig(by_frame, 1).step().obs.tolist() == [[0, 10, 1, 11]]
    assert Rig(by_term, 1).step().obs.tolist() == [[0, 1, 10, 11]]
    assert by_term.layout.slots("policy") == ("A[0]@t-1", "A[0]@t", "B[0]@t-1", "B[0]@t")
    assert by_frame.layout.fingerprint != by_term.layout.fingerprint


def test_a_reset_moves_no_other_lanes_history_or_delay(load, kind):
    rig = Rig(load(kind, "observations: {policy: {history: 2, terms: [{name: t, from: 'obs[0]', delay: 1}]}}"), 2)
    rig.run(3)
    view = rig.step(commands(END, 0))
    assert view.obs.tolist() == [[0, 0], [2, 3]]
    assert view.final_obs.tolist() == [[2, 3], [2, 3]]  # although the toy env reuses its buffer


def test_every_source(load, kind):
    module = "host_envs" if kind == "gymnasium" else "jax_envs"
    sources = [
        "obs[-1]",
        "info.counter",
        "action",
        "reward",
        "done",
        "time",
        "param.mass",
        f"{module}:height",
        "joint.position",
    ]
    terms = [{"name": f"t{index}", "from": source} for index, source in enumerate(sources)]
    body = f"episode: {{length: 2}}\nrandomize: {{mass: {{target: body.mass, add: 3}}}}\nobservations: {{policy: {{terms: {terms}}}}}"
    rig = Rig(load(kind, body), 1)
    start = [[0, 10, 0, 0, 0, 0, 0, 3, 0, 7, 0]]
    assert rig.first.obs.tolist() == start
    assert rig.step([[0.5, 4.0]]).obs.tolist() == [[0.5, 11, 0.5, 4, 1, 0, 1, 3, 2, 7, 1]]
    last = rig.step([[0.5, 4.0]])
    assert (last.obs.tolist(), last.final_obs[0, 5]) == (start, 1)


def test_a_term_that_is_off_reads_its_neutral_value(load, kind):
    body = """
    randomize:
      s: {target: body.mass, scale: 3}
      a: {target: body.mass, add: 3}
      each: {target: geom.friction, set: 3}
      shared: {target: joint.damping, set: 3, shared: true}
    observations:
      policy: {terms: [{name: s, from: param.s}, {name: a, from: param.a}, {name: e, from: param.each}, {name: d, from: param.shared}]}
    """
    assert Rig(load(kind, body), 1, "nominal").first.obs.tolist() == [[1, 0, 1, 1, 1]]


def test_groups_come_sorted_and_may_share_a_noisy_frame(load, kind):
    body = """
    observations:
      policy: {history: 2, terms: [{name: t, from: "obs[0:2]", noise: {normal: {std: 1}}}]}
      critic: {terms: [{name: noisy, from: group.policy}, {name: clean, from: "obs[0:2]"}]}
    """
    rig = Rig(load(kind, body), 2)
    view = rig.step()
    assert list(view.obs) == list(rig.env.single_observation_space) == ["critic", "policy"]
    assert_array_equal(view.obs["critic"][:, :2], view.obs["policy"][:, 2:])
    assert (view.obs["critic"][:, :2] != view.obs["critic"][:, 2:]).all()


def test_noise_is_new_each_step_and_bias_each_episode(load, kind):
    body = """
    episode: {length: 50}
    observations:
      policy:
        terms:
          - {name: noise, from: "obs[3]", noise: {normal: {std: 2}}}
          - {name: bias, from: "obs[3]", bias: {uniform: [-1, 1]}}
          - {name: dropout, from: "obs[1]", dropout: 0.25, offset: 1}
          - {name: delay, from: "obs[0]", delay: {integers: [0, 2]}}
    """
    noise, bias, dropout, delayed = series(Rig(load(kind, body), 64).run(99), "obs").T
    assert scipy_stats.kstest(noise.ravel() / 2, "norm").pvalue > 0.01
    assert abs(np.corrcoef(noise[:, :-1].ravel(), noise[:, 1:].ravel())[0, 1]) < 0.04
    assert (bias[:, :49] == bias[:, :1]).all()
    assert (bias[:, 49] != bias[:, 0]).all()
    assert set(dropout.ravel()) == {1, -1}
    assert (dropout == -1).mean() == pytest.approx(0.25, abs=0.02)
    lags = np.arange(3, 50) - delayed[:, 2:49]
    assert (lags == lags[:, :1]).all()
    assert set(lags[:, 0]) == {0, 1, 2}


def test_actions_are_scaled_then_delayed_then_clipped(load, kind):
    rig = Rig(load(kind, "episode: {length: 5}\nactions: {scale: [2, 0], offset: [1, 0], delay: 2, clip: [0, 6]}"), 1)
    assert [rig.step([[a, 0.0]]).final_obs[0, 3] for a in (1, 2, 3, 4, 5, -0.25, 0)] == [3, 3, 3, 5, 6, 0.5, 0.5]


def test_action_noise_reaches_the_env_and_not_the_action_source(load, kind):
    body = "actions: {noise: {uniform: [1, 2]}}\nobservations: {policy: {terms: [{name: a, from: 'obs[3]'}, {name: b, from: action}]}}"
    obs = Rig(load(kind, body), 8).step().obs
    assert ((obs[:, 0] > 1) & (obs[:, 0] < 2)).all()
    assert not obs[:, 1:].any()


DISTRIBUTIONS = {
    "{uniform: [1, 3]}": scipy_stats.uniform(1, 2),
    "{log_uniform: [0.1, 10]}": scipy_stats.loguniform(0.1, 10),
    "{normal: {mean: 1, std: 2, bounds: [0.5, 4]}}": scipy_stats.truncnorm(-0.25, 1.5, 1, 2),
    "{normal: {mean: 0, std: 1, bounds: [6, .inf]}}": scipy_stats.truncnorm(6, np.inf),
    "{integers: [2, 5]}": {2: 0.25, 3: 0.25, 4: 0.25, 5: 0.25},
    "{choice: [7, 0.5, 7]}": {0.5: 1 / 3, 7: 2 / 3},
}


def test_each_distribution_has_its_shape_and_can_be_shared(load, kind):
    feet = "".join(f'<geom name="foot{i}" size=".1" pos="0 {i} 0"/>' for i in range(7))
    xml = f"<mujoco><worldbody><geom type='plane' size='1 1 1' friction='0'/><body><joint/>{feet}</body></worldbody></mujoco>"
    terms = "".join(
        f"\n  t{i}: {{target: geom.friction, select: 'foot*', add: {d}, shared: true}}"
        for i, d in enumerate(DISTRIBUTIONS)
    )
    first = Rig(
        load(
            kind,
            f"randomize:{terms}\nobservations: {{policy: {{terms: [{{name: f, from: 'info.friction[1:]'}}]}}}}",
            xml=xml,
        ),
        600,
    ).first
    assert (first.obs == first.obs[:, :1]).all()
    assert_allclose(first.obs[:, :1], 1 + sum(first.params.values()), rtol=1e-5)
    for index, oracle in enumerate(DISTRIBUTIONS.values()):
        assert first.params[f"t{index}"].shape == (600, 1)
        drawn = first.params[f"t{index}"][:, 0]
        if isinstance(oracle, dict):
            values, counts = np.unique(drawn, return_counts=True)
            assert values.tolist() == list(oracle)
            assert scipy_stats.chisquare(counts, 600 * np.array(list(oracle.values()))).pvalue > 0.001
        else:
            assert scipy_stats.kstest(drawn, oracle.cdf).pvalue > 0.001


NORMALIZED = "observations: {policy: {normalize: true, terms: [{name: t, from: 'obs[0]'}]}}"


def test_saved_statistics_stay_frozen_in_a_new_process(write, kind, tmp_path):
    spec = write(kind, "episode: {length: 1}\n" + NORMALIZED, shift=12)
    envspec.save_stats(tmp_path / "stats", Stats({"policy": Moments.of([10], [4], 5)}, None, envspec.load(spec).layout))
    code = """
    import sys, envspec, helpers
    rig = helpers.Rig(envspec.load(sys.argv[1]), 2, "default", stats=envspec.load_stats(sys.argv[2]))
    print(set(helpers.series(rig.run(30), "obs").ravel().tolist()))
    """
    assert python(code, spec, tmp_path / "stats").splitlines()[-1] == "{1.0}"


def test_missing_or_mismatched_statistics_are_an_error(load, kind):
    pipeline, other = load(kind, NORMALIZED), load(kind, NORMALIZED.replace("obs[0]", "obs[1]"))
    with pytest.raises(envspec.EnvspecError, match="needs training's statistics"):
        Rig(pipeline, 1, "default")
    with pytest.raises(envspec.EnvspecError, match=r"t: source was obs\[1:2\] and is obs\[0:1\]"):
        Rig(pipeline, 1, "default", stats=Rig(other, 1).first.stats)


def test_the_count_outlasts_two_to_the_31(load, kind, tmp_path):
    pipeline = load(kind, NORMALIZED)
    rig = Rig(pipeline, 4, stats=Stats({"policy": Moments.of([10], [4], 2**32 - 6)}, None, pipeline.layout))
    envspec.save_stats(tmp_path / "stats.json", rig.run(2)[-1].stats)
    moments = envspec.load_stats(tmp_path / "stats.json").observations["policy"]
    assert moments.count == 2**32 + 6
    assert_allclose([moments.mean, moments.variance], [[10], [4]], rtol=1e-5)


@pytest.mark.parametrize(
    ("term", "code", "words"),
    [
        ("from: 'obs[2:9]'", "wrong-shape", "obs has 4 values"),
        ("from: 'obs[2:2]'", "wrong-shape", "empty"),
        ("from: info.countr", "unknown-name", "did you mean 'counter'"),
        ("from: obs.pose", "unknown-name", "has no keys"),
        ("from: obs, scale: [1, 2]", "wrong-shape", "2 numbers, for 4 values"),
        ("from: joint.position, select: b", "unknown-name", "no joint matches 'b'"),
        ("from: joint.position, offset: {keyframe: home}", "unknown-name", "no keyframe matches"),
        ("from: 'nowhere:f'", "unknown-name", "no module 'nowhere'"),
    ],
)
def test_a_source_that_the_env_lacks_is_reported_on_its_line(load, kind, term, code, words):
    found = only_diagnostic(
        lambda: load(kind, f"observations:\n  policy:\n    terms:\n      - {{name: t, {term}}}", ends_at=3)
    )
    assert (found.code, found.line) == (code, 7)
    assert words in f"{found.message} {found.hint}"


terms = st.fixed_dictionaries(
    {"from": st.sampled_from(["obs", "obs[0]", "obs[1:4]", "action", "time"])},
    optional={
        "delay": st.integers(0, 3),
        "bias": st.sampled_from([-1.0, 0.5]),
        "dropout": st.sampled_from([0, 1]),
        "offset": st.sampled_from([0.5, -2.0]),
        "scale": st.sampled_from([-0.5, 3.0]),
        "clip": st.just([-1.0, 2.0]),
    },
)
groups = st.fixed_dictionaries(
    {
        "terms": st.lists(terms, min_size=1, max_size=3),
        "history": st.fixed_dictionaries({"length": st.integers(1, 3), "order": st.sampled_from(["frame", "term"])}),
        "normalize": st.sampled_from([False, {"clip": 1.5, "epsilon": 0.01}]),
    }
)


def naive_observation(group, arrived, asked):
    """From the whole record of one lane's episode: the first slot of each action that the env got, and each action."""

    def value(term, t):
        t = max(0, t - term.get("delay", 0))
        obs = np.array([t, 2, 0.5, arrived[t - 1] if t else 0])
        raw = {
            "obs": obs,
            "obs[0]": obs[:1],
            "obs[1:4]": obs[1:],
            "action": asked[t - 1] if t else np.zeros(2),
            "time": obs[:1],
        }
        raw = (raw[term["from"]] + term.get("bias", 0)) * (1 - term.get("dropout", 0))
        return np.clip((raw - term.get("offset", 0)) * term.get("scale", 1), *term.get("clip", (-np.inf, np.inf)))

    times = [max(0, len(asked) - age) for age in reversed(range(group["history"]["length"]))]
    if group["history"]["order"] == "frame":
        return np.concatenate([value(term, t) for t in times for term in group["terms"]])
    return np.concatenate([value(term, t) for term in group["terms"] for t in times])


@pytest.mark.slow
@settings(max_examples=15)
@given(group=groups, length=st.integers(1, 6), delay=st.integers(0, 2), seed=st.integers(0, 99))
@example(
    group={
        "terms": [{"from": "obs", "delay": 2}, {"from": "action"}],
        "history": {"length": 3, "order": "term"},
        "normalize": {"clip": 1.5, "epsilon": 0.01},
    },
    length=5,
    delay=1,
    seed=0,
)
def test_both_engines_equal_a_naive_implementation(tmp_path_factory, group, length, delay, seed):
    named = group | {"terms": [term | {"name": f"t{index}"} for index, term in enumerate(group["terms"])]}
    body = f"episode: {{length: {length}}}\nactions: {{delay: {delay}}}\nobservations: {json.dumps({'policy': named})}"
    rigs = []
    for kind in ("brax", "gymnasium"):
        (path := tmp_path_factory.mktemp("spec") / "toy.yaml").write_text(spec_text(kind, body, random_goal=False))
        rigs.append(Rig(envspec.load(path), 3))
    rng, records = np.random.default_rng(seed), [[], [], []]
    seen = [naive_observation(group, [], [])] * 3

    def normalized(values):
        if not group["normalize"]:
            return values
        return np.clip((values - np.mean(seen, axis=0)) / np.sqrt(np.var(seen, axis=0) + 0.01), -1.5, 1.5)

    for _ in range(12):
        action = np.stack([rng.normal(size=3), END * (rng.random(3) < 0.25)], axis=1).astype(np.float32)
        finals, failed, timed_out = [], [], []
        for record, own in zip(records, action, strict=True):
            record.append(own)
            arrived = [record[max(0, t - delay)] for t in range(len(record))]
            finals.append(naive_observation(group, [a[0] for a in arrived], record))
            failed.append(arrived[-1][1] == END)
            timed_out.append(len(record) == length and not failed[-1])
            seen.append(seen[0] if failed[-1] or timed_out[-1] else finals[-1])
            record[:] = [] if failed[-1] or timed_out[-1] else record
        for view in [rig.step(action) for rig in rigs]:
            assert (view.terminated.tolist(), view.truncated.tolist()) == (failed, timed_out)
            assert_allclose(view.obs, normalized(np.array(seen[-3:])), atol=2e-4, rtol=1e-5)
            assert_allclose(view.final_obs, normalized(np.array(finals)), atol=2e-4, rtol=1e-5)
            for moments in view.stats.observations.values():
                assert moments.count == len(seen)
                assert_allclose(
                    [moments.mean, moments.variance], [np.mean(seen, 0), np.var(seen, 0)], atol=1e-4, rtol=1e-4
                )


def test_a_delay_holds_back_the_noise_too_and_a_dropout_removes_it(load, kind):
    body = """
    observations:
      policy:
        terms:
          - {name: late, from: "obs[3]", noise: {normal: {}}, delay: 2}
          - {name: dead, from: "obs[1]", noise: {normal: {}}, bias: 1, dropout: 1}
    """
    rig = Rig(load(kind, body), 1)
    late, dead = series([rig.first, *rig.run(4)], "obs")[:, 0].T
    assert late[0] == late[1] == late[2] != late[3] != late[4]
    assert not dead.any()


def test_action_noise_is_unscaled_then_delayed_then_clipped(load, kind):
    rig = Rig(load(kind, "actions: {scale: 0.01, noise: {uniform: [1, 2]}, delay: 2, clip: [0, 1.5]}"), 16)
    got = series(rig.run(4), "obs")[..., 3]
    assert (got[:3] == got[0]).all()
    assert (got[3] != got[0]).any()
    assert (got.min() > 1, got.max()) == (True, 1.5)


def test_an_action_delay_is_drawn_for_each_episode(load, kind):
    rig = Rig(load(kind, "episode: {length: 5}\nactions: {delay: {integers: [0, 2]}}"), 32)
    got = np.array([rig.step(np.tile([t % 5, 0.0], (32, 1))).final_obs[:, 3] for t in range(10)]).reshape(2, 5, 32)
    lags = np.arange(2, 5)[:, None] - got[:, 2:]
    assert (lags == lags[:, :1]).all()
    assert set(lags.ravel()) == {0, 1, 2}
    assert (lags[0] != lags[1]).any()


def test_a_set_that_is_off_reads_each_nominal_value_or_their_mean(load, kind):
    xml = models.TOY.replace('mass="2"', 'mass="2" friction="3"')
    body = "randomize: {f: {target: geom.friction, set: 9, shared: %s}}\n"
    body += "observations: {policy: {terms: [{name: f, from: param.f}]}}"
    found = [Rig(load(kind, body % flag, xml=xml), 1, "nominal").first.obs.tolist() for flag in ("false", "true")]
    assert found == [[[1, 3]], [[2]]]


LAYOUT = """
episode: {action_repeat: 1}
randomize: {m: {target: body.mass, scale: {uniform: [1, 2]}}}
actions: {scale: 2, offset: 3, clip: [-4, 4], noise: 0.1, delay: 1}
observations:
  policy:
    history: 2
    normalize: {clip: 9, epsilon: 0.01}
    terms: [{name: t, from: "obs[0:2]", offset: 5, scale: 6, clip: [-7, 7], bias: 0.2, dropout: 0.3}]
"""


@pytest.mark.parametrize(
    ("old", "new", "survives"),
    [
        ("policy:", "actor:", False),
        ("obs[0:2]", "obs[1:3]", False),
        ("offset: 5", "offset: 4", False),
        ("scale: 6", "scale: 5", False),
        ("[-7, 7]", "[-7, 8]", False),
        ("history: 2", "history: 3", False),
        ("clip: 9", "clip: 8", False),
        ("epsilon: 0.01", "epsilon: 0.02", False),
        ("scale: 2", "scale: 1", False),
        ("offset: 3", "offset: 2", False),
        ("[-4, 4]", "[-4, 5]", False),
        ("actions: {", "actions: {order: [1, 0], ", False),
        ("action_repeat: 1", "action_repeat: 2", False),
        ("name: t,", "name: u,", True),
        ("[1, 2]", "[1, 3]", True),
        ("noise: 0.1, delay: 1", "noise: 0.2, delay: 2", True),
        ("bias: 0.2, dropout: 0.3", "noise: 1, delay: 3", True),
        ("action_repeat: 1", "length: 7", True),
    ],
)
def test_the_fingerprint_holds_what_a_policy_depends_on_and_nothing_else(load, old, new, survives):
    assert LAYOUT.count(old) == 1
    before, after = (load("gymnasium", text).layout.fingerprint for text in (LAYOUT, LAYOUT.replace(old, new)))
    assert (before == after) == survives


def test_normalize_true_is_a_clip_of_10_and_an_epsilon_of_1e_8(load):
    body = "observations: {policy: {normalize: %s, terms: [{name: t, from: obs}]}}"
    short, long = (load("gymnasium", body % each).layout.fingerprint for each in ("true", "{clip: 10, epsilon: 1e-8}"))
    assert short == long

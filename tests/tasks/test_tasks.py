"""Tasks for meta-RL, on both engines."""

import json
import runpy

import numpy as np
import pytest
from helpers import EXAMPLES, Rig, only_diagnostic, python, series
from numpy.testing import assert_allclose, assert_array_equal
from task_masses import masses_by_task

import envspec
from envspec.tasks import make_collector, meta_evaluate, sample_tasks

DRAWN = """
episode: {length: 2}
randomize: {mass: {target: body.mass, set: %s, per: task}}
tasks: {train: 8, test: 2, episodes: %d}
"""
POINT = "episode: {length: 6}\ntasks: {from: 'host_envs:goals'}\n"


@pytest.mark.parametrize("distribution", ["{uniform: [1, 2]}", "{integers: [1, 10]}"])
@pytest.mark.slow
def test_the_splits_are_disjoint_all_reached_and_the_same_on_both_engines(load, distribution):
    body = DRAWN % (distribution, 1) + "eval: {seen: {split: train}}"
    found = [
        [masses_by_task(load(kind, body), variant) for variant in (None, "default", "seen")]
        for kind in ("brax", "gymnasium")
    ]
    train, test, seen = found[0]
    assert [task for task, _ in train + test] == list(range(10))
    assert len({mass for _, mass in train + test}) == 10
    assert seen == train
    assert found[0] == found[1]


@pytest.mark.slow
def test_another_process_has_the_same_tasks(write):
    spec = write("gymnasium", DRAWN % ("{uniform: [1, 2]}", 1))
    code = "import sys, envspec, task_masses; print(task_masses.masses_by_task(envspec.load(sys.argv[1]), 'default'))"
    assert python(code, spec, PYTHONHASHSEED="7").strip() == str(masses_by_task(envspec.load(spec), "default"))


def test_too_few_values_for_the_tasks_is_an_error(load):
    assert only_diagnostic(lambda: load("gymnasium", DRAWN % ("{choice: [1, 2, 3]}", 1))).code == "too-few-tasks"


@pytest.mark.parametrize(
    ("function", "words"), [("overlapping_goals", "in both splits"), ("unseeded_goals", "other tasks each time")]
)
def test_listed_tasks_that_could_leak_are_refused(load, function, words):
    assert words in only_diagnostic(lambda: load("gymnasium", POINT.replace("goals", function), "Point")).message


def test_a_pinned_task_stays_and_each_episode_starts_anew(load, kind):
    rig = Rig(load(kind, DRAWN % ("{uniform: [1, 2]}", 1)), 2, tasks=[3, 5])
    views = rig.run(10)
    assert (series(views, "task") == [3, 5]).all()
    assert (len(set(series(views, "obs")[:, 0, 1])), len(set(series(views, "obs")[1::2, 0, 2]))) == (1, 5)
    assert rig.reset(0, tasks=[1, 1]).task.tolist() == [1, 1]
    with pytest.raises(envspec.EnvspecError, match="task 8 is not in the split of train"):
        rig.reset(0, tasks=[0, 8])


def test_a_host_pin_outlasts_five_resets(load):
    env = load("gymnasium", POINT, "Point").make_train(1)
    env.reset(seed=0, options={"tasks": [3]})
    starts = np.concatenate([env.reset()[0] for _ in range(5)])
    assert (len(set(starts[:, 0])), set(starts[:, 1])) == (5, {np.float32(0.6)})


def test_pinning_needs_no_new_trace_and_a_traced_test_task_is_never_served(load):
    import jax

    env, traces = load("brax", POINT, "Point").make_train(2), []
    reset = jax.jit(lambda tasks: traces.append(1) or env.reset(jax.random.key(0), tasks=tasks))
    assert_allclose(reset(np.array([0, 3])).obs[:, 1], [-0.6, 0.6])
    state = reset(np.array([1, 5]))
    assert (len(traces), state.errors["foreign_task"].tolist(), bool(state.task[1] < 4)) == (1, [0, 1], True)


def test_a_trial_keeps_its_task_and_its_last_reward_and_done(load, kind):
    sources = "observations: {policy: {terms: [{name: r, from: reward}, {name: d, from: done}, {name: a, from: 'action[0]'}]}}"
    rig = Rig(load(kind, DRAWN % ("{uniform: [1, 2]}", 3) + sources), 8)
    views = [rig.step(np.full((8, 2), 0.5)) for _ in range(12)]
    tasks = series([rig.first, *views[:-1]], "task").reshape(2, 6, 8)
    assert (tasks == tasks[:, :1]).all()
    assert (tasks[0] != tasks[1]).any()
    assert series(views, "obs")[:6, 0].tolist() == [[1, 0, 0.5], [1, 1, 0.5]] * 2 + [[1, 0, 0.5], [0, 0, 0]]


def test_the_sampler_keeps_to_its_split(load):
    pipeline = load("gymnasium", DRAWN % ("{uniform: [1, 2]}", 1))
    assert sorted(sample_tasks(pipeline, 8, seed=0)) == list(range(8))
    assert set(sample_tasks(pipeline, 1000, seed=0, split="test", replace=True)) == {8, 9}
    with pytest.raises(envspec.EnvspecError, match="replace=True"):
        sample_tasks(pipeline, 3, seed=0, split="test")


def steady(params):
    return lambda obs: obs[:, :1] * 0 + params["speed"]


def test_batches_always_stack_although_episodes_end_early(load, kind):
    collect, lengths = make_collector(load(kind, POINT, "Point"), steady, episodes=3, per_task=True), set()
    for seed in range(200):
        batch = collect({"speed": np.array([-1.0, 0.0, 0.5, 0.9])}, [0, 1, 2, 3], seed)
        assert (batch.obs.shape, batch.action.shape, batch.valid.shape) == ((4, 3, 6, 2), (4, 3, 6, 1), (4, 3, 6))
        assert_array_equal(batch.valid, np.arange(6) < batch.episodes.lengths[..., None])
        assert_allclose(batch.reward.sum(axis=2), batch.episodes.returns, rtol=1e-5)
        assert not np.asarray(batch.obs)[~np.asarray(batch.valid)].any()
        lengths |= set(np.ravel(batch.episodes.lengths).tolist())
    assert lengths >= {2, 3, 6}
    assert_allclose(batch.obs[:, :, 0, 1].T, [[-0.6, -0.4, 0.4, 0.6]] * 3)
    assert_allclose(batch.action[:, 0, 0, 0], [-1, 0, 0.5, 0.9])
    assert_array_equal(batch.terminated.any(axis=2), np.abs(batch.final_obs[..., 0] - batch.final_obs[..., 1]) < 0.1)


def test_the_collector_keeps_a_carry_through_a_trial_and_learns_statistics(load, kind):
    body = (
        DRAWN % ("{uniform: [1, 2]}", 2)
        + "rewards: {scale: 3}\nobservations: {policy: {normalize: true, terms: [{name: t, from: time}]}}"
    )
    counter = envspec.Policy(
        lambda obs, mask, key, carry: (carry, carry + 1), lambda lanes: np.zeros((lanes, 2), np.float32)
    )
    batch = make_collector(load(kind, body), lambda params: counter, episodes=3)(None, [4, 2], 0)
    assert batch.action[1, :, :, 0].tolist() == [[0, 1], [2, 3], [0, 1]]
    assert (batch.reward.min(), batch.episodes.returns.max(), batch.episodes.tasks.tolist()) == (
        3,
        2,
        [[4] * 3, [2] * 3],
    )
    assert (batch.stats.observations["policy"].count, batch.stats.observations["policy"].mean[0]) == (12, 0.5)


def test_meta_evaluation_reports_each_test_task_before_and_after(load, kind, tmp_path):
    def adapt(params, batch):
        assert batch.obs.shape == (4, 6, 2)
        return {"speed": batch.obs[0, 0, 1]}

    report = meta_evaluate(load(kind, POINT, "Point"), steady, {"speed": np.float32(0)}, adapt, explore=4, episodes=5)
    before, after = (report.results[name]["default"] for name in ("before", "after"))
    assert after.episodes.tasks.tolist() == [4] * 5 + [5] * 5
    assert (after.episodes.returns > before.episodes.returns).all()
    report.save(tmp_path)
    assert "Mean return on each task" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_maml_adapts_on_the_test_tasks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    report = runpy.run_path(str(EXAMPLES / "maml_point.py"))["report"]
    before, after = (
        result["return"]["mean"] for result in json.loads((tmp_path / "out/maml/results.json").read_text())["results"]
    )
    assert after["low"] > before["high"]
    assert len(set(report.results["after"]["default"].episodes.lengths)) > 1


def test_a_fatal_fault_raises_from_the_collector(load, kind):
    pipeline = load(kind, "episode: {length: 2, on_nan: error}\ntasks: {from: 'host_envs:goals'}", "Point")
    collect = make_collector(pipeline, lambda gain: lambda obs: gain * obs[:, :1], 1)
    with pytest.raises(envspec.EnvspecError, match=r"NaN.* episode 0 of task 2"):
        collect(np.nan, [2], 0)


def test_a_collector_refuses_a_huge_number_of_episodes_at_once(load):
    pipeline = load("gymnasium", "episode: {length: 5}\ntasks: {from: 'host_envs:goals'}", "Point")
    with pytest.raises(envspec.EnvspecError, match="episodes is 10,000,000,000, above the limit of 1,000,000"):
        make_collector(pipeline, lambda params: np.zeros_like, 10**10)

"""Curricula and resuming, on both engines. The trainers' own tests of them are in `adapters/test_curricula.py`."""

import json
import textwrap

import numpy as np
import pytest
import yaml
from bare_models import observing, spec, task
from helpers import INTERVAL, TESTS, Rig, cli, python, series
from numpy.testing import assert_allclose, assert_array_equal

import envspec
from envspec.frontend import document
from envspec.tasks import make_collector

MASS = "episode: {length: 2}\nrandomize: {mass: {target: body.mass, scale: {uniform: [0.5, 3]}}}\n"


def masses(views):
    return np.array([view.params["mass"][:, 0] for view in views])


EVERYTHING = """
env: {substeps: 4, keyframe: away}
episode: {length: 3}
randomize:
  mass: {target: body.mass, set: {uniform: [0.5, 3]}}
  damping: {target: joint.damping, add: {uniform: [1, 2]}}
  com: {target: body.com, add: {x: {normal: {std: 0.1}}, y: {quantiles: [-0.5, 0, 0.25]}}}
  other: {target: joint.armature, add: {uniform: [0, 1]}}
pushes: {shove: {select: puck, axes: [x], force: {uniform: [-8, 4]}, every: 1}}
commands: {goal: {values: {x: {uniform: [-1, 2]}, n: {integers: [2, 12]}}}}
start: {place: {target: joint.position, select: y, set: {uniform: [0, 8]}}}
signals: {zero: "[0, 0]"}
observations:
  mass: {terms: [{name: t, from: param.mass}]}
  damping: {terms: [{name: t, from: param.damping}]}
  com: {terms: [{name: t, from: param.com}]}
  other: {terms: [{name: t, from: param.other}]}
  shove: {terms: [{name: t, from: push.shove}]}
  goal: {terms: [{name: t, from: command.goal}]}
  place: {terms: [{name: t, from: "obs[1]"}]}
  noise: {terms: [{name: t, from: signal.zero, noise: {uniform: [-1, 1]}}]}
"""
PATHS = [
    "mass",
    "randomize.damping.add",
    "com",
    "pushes.shove",
    "commands.goal",
    "start.place",
    "observations.noise.t.noise",
]


def test_a_draw_moves_towards_its_centre_by_the_level_of_its_side(backend):
    full = Rig(task(EVERYTHING, backend=backend), 50).run(3)
    rig = Rig(task(f"{EVERYTHING}curriculum: {{c: {{of: {PATHS}, level: 1}}}}", backend=backend), 50)
    for name, values in rig.run(3)[-1].obs.items():
        assert_allclose(
            values, full[-1].obs[name], 1e-6 * (backend == "mjx"), err_msg=name
        )  # XLA fuses each its own way
    rig.reset(0)
    rig.set_levels(dict.fromkeys(PATHS, (0.5, 0.25)))
    found = rig.run(3)
    for name, centre in {"mass": 1, "damping": 1, "com": 0, "shove": 0, "goal": [2, 0], "place": 2, "noise": 0}.items():
        step = 1 if name == "shove" else 2  # a push shows after a step, and a start before one
        expected = centre + (full[step].obs[name] - centre) * np.where(full[step].obs[name] < centre, 0.5, 0.25)
        if name == "goal":
            expected[:, 0] = expected[:, 0].round()
        assert np.ptp(expected) > 0
        assert_allclose(found[step].obs[name], expected, atol=1e-6, err_msg=name)
    assert_array_equal(found[2].obs["other"], full[2].obs["other"])


@pytest.mark.parametrize(("key", "draw", "lags"), [("delay", "{integers: [0, 2]}", {0, 4}), ("latency", "{uniform: [0, 0.04]}", {0, 1, 2})])  # fmt: skip
def test_lags_follow_their_levels(key, draw, lags):
    body = f"env: {{substeps: 4}}\nactions: {{{key}: {draw}}}\ncurriculum: {{c: {{of: actions.{key}, level: 0.5}}}}"
    rig = Rig(task(body), 100)
    rig.step()
    speed = [rig.step(np.ones((100, 2))) for _ in range(3)][-1].obs[:, 2]
    assert set((12 - speed / 0.01).round()) == lags


def test_a_schedule_follows_the_steps_of_all_lanes_and_variants_run_at_level_one(load, kind):
    points = "[{step: 400, level: 0}, {step: 2e3, level: 1}, {step: 3e3, level: 1}, {step: 3e3, level: 0.1}]"
    pipeline = load(kind, f"{MASS}curriculum: {{ramp: {{of: [mass], schedule: {points}, from: 2}}}}")
    rig, full, levels = Rig(pipeline, 100), Rig(load(kind, MASS), 100), []
    for step in range(1, 35):
        view, unchanged, level = (
            rig.step(),
            full.step(),
            np.interp(100 * step, [400, 2000], [0, 1]) if step < 30 else 0.1,
        )
        assert view.stats.steps == 100 * step and view.levels["mass"] == pytest.approx((level, level))
        if view.done.all():
            assert_allclose(masses([view]), 2 + level * (masses([unchanged]) - 2), atol=1e-5)
            levels.append(level)
    assert len(levels) == 17
    default = Rig(pipeline, 100, "default", stats=rig.step().stats).first
    assert default.levels == {"mass": (1, 1)}
    assert_array_equal(masses([default]), masses([Rig(load(kind, MASS), 100, "default").first]))
    assert envspec.check(pipeline)[-1].status == "pass"  # at level 0 the term would be dead


def test_levels_that_are_set_by_hand_hold_from_the_next_episode(load, kind):
    rig = Rig(load(kind, MASS + "curriculum: {by_hand: {of: [mass], level: 0}}", ends_at="mass"), 40)
    rig.step(np.tile([0, 100], (40, 1)) * (np.arange(40) < 5)[:, None])  # so that the other lanes hold spares
    rig.set_levels({"mass": (0, 0.5)})
    views = rig.run(2)
    started = masses(views)[series(views, "done")]
    assert started.min() == 1 and 1.8 < started.max() <= 2 and (started > 1).mean() > 0.6
    for levels, words in [
        ({"mas": 1}, "mass"),
        ({"mass": 1.5}, "from 0 to 1"),
        ({"mass": np.nan}, "0 to 1"),
        (1, "dict"),
    ]:
        with pytest.raises(envspec.EnvspecError, match=words):
            rig.set_levels(levels)
    assert rig.step().levels == {"mass": (0, 0.5)}


def test_levels_that_nobody_can_set_say_why(load):
    pipeline = load("gymnasium", MASS + "curriculum: {c: {of: [mass], schedule: [{step: 0, level: 1}]}}")
    envs = {
        "schedule": pipeline.make_train(),
        "variant": pipeline.make_eval(),
        "no `curr": load("gymnasium", MASS).make_train(),
    }
    for words, env in envs.items():
        with pytest.raises(envspec.EnvspecError, match=words):
            env.set_levels({"mass": 0.5})


@pytest.mark.slow
def test_setting_levels_compiles_nothing_again_and_works_under_jit(load):
    import jax

    env, traces = load("brax", INTERVAL).make_train(8), []
    step = jax.jit(lambda state: traces.append(None) or env.step(state, np.zeros((8, 2))))
    state = step(step(env.reset(jax.random.key(0))))
    state = step(env.set_levels(state, {"mass": 0.25}))
    state = step(jax.jit(lambda state, level: env.set_levels(state, {"mass": (0.5, level)}))(state, 0.75))
    assert (len(traces), state.stats.levels) == (1, {"mass": (0.5, 0.75)})


def test_adaptive_levels_settle_at_the_ends_of_the_interval_in_which_the_env_succeeds(load, kind):
    rig = Rig(load(kind, INTERVAL), 64)
    views = rig.run(300)
    levels = np.array([view.levels["mass"] for view in views])
    # 0.62 is at a level of 0.475 from 1 down to 0.2, and 2.46 at 0.73 from 1 up to 3.
    assert [sorted(set(side.round(4))) for side in levels[200:].T] == [[0.45, 0.5], [0.7, 0.75]]
    assert np.abs(np.diff(levels, axis=0)).max() == pytest.approx(0.05)
    started = series(views[200:], "done")
    draws, (low, high) = (
        masses(views[200:])[started],
        levels[200:, :, None].repeat(64, 2).transpose(1, 0, 2)[:, started],
    )
    at_ends = [np.isclose(draws, 1 - 0.8 * low).mean(), np.isclose(draws, 1 + 2 * high).mean()]
    assert at_ends == pytest.approx([0.25, 0.25], abs=0.03)


def test_an_episode_counts_only_for_the_level_that_it_was_drawn_at_and_only_if_it_is_whole(load, kind):
    body = INTERVAL.replace("length: 2", "length: 4").replace("episodes: 20", "episodes: 1")
    rig = Rig(load(kind, body), 64)
    rig.set_levels({"mass": (0.2, 0)})
    assert rig.run(4)[-1].levels["mass"] == pytest.approx((0.2, 0.05))
    assert rig.run(4)[-1].levels["mass"] == pytest.approx((0.25, 0.1))
    staggered = Rig(load(kind, body.replace("length: 4", "length: 4, stagger: true")), 64)
    assert staggered.run(4)[-1].levels["mass"] == (0, 0)


def test_a_nan_is_no_reason_to_widen_and_an_end_without_room_takes_no_episodes(load, kind):
    body = MASS.replace("0.5, 3", "1, 3") + "curriculum: {c: {of: mass, level: 0.5, adaptive: {above: 0, episodes: 1}}}"
    rig = Rig(load(kind, body), 200)
    assert (masses([rig.first]) == 2).mean() == pytest.approx(0.5, abs=0.1)
    assert rig.step(np.tile([0, 300], (200, 1))).levels["mass"] == (0.5, 0.5)
    assert rig.run(2)[-1].levels["mass"] == pytest.approx((0.5, 0.55))


def test_a_pinned_episode_has_its_edge_in_the_draws_of_every_step():
    body = """
    commands: {goal: {values: {x: {uniform: [0, 4]}}, every: 1}}
    curriculum: {c: {of: commands.goal.values.x, level: 0.5, adaptive: {above: 9, boundary: 0.3}}}
    """
    is_at_edge = series(Rig(task(textwrap.dedent(body) + observing("command.goal")), 500).run(5), "obs")[..., 0] == 2
    assert (is_at_edge == is_at_edge[0]).all() and is_at_edge.mean() == pytest.approx(0.3, abs=0.05)


DEVICES = """
import sys, jax, numpy as np, envspec
pipeline, found = envspec.load(sys.argv[1]), []
for options in ({}, {"mesh": jax.make_mesh((2,), ("x",))}):
    env = pipeline.make_train(16, **options)
    state = env.set_levels(env.reset(jax.random.key(0)), {"mass": 0.1})
    for _ in range(60):
        state = env.step(state, np.zeros((16, 2), np.float32))
    found.append((state.stats.steps, state.stats.levels))
assert found[0] == found[1] and found[0][0] == 960 and min(found[0][1]["mass"]) > 0.2, found
"""


@pytest.mark.slow
def test_devices_share_one_set_of_levels(write):
    python(DEVICES, write("brax", INTERVAL), JAX_NUM_CPU_DEVICES="2")


@pytest.mark.parametrize("lanes", [3, 40])
def test_a_resumed_run_goes_on_with_any_number_of_lanes_and_repeats_no_episode(load, kind, lanes, tmp_path):
    more = "  other: {target: joint.damping, add: {uniform: [0, 1]}}\n  own: {target: joint.armature, add: {uniform: [0, 1]}, per: env}\n"
    body = INTERVAL.replace("randomize:\n", "randomize:\n" + more).replace("length: 2", "length: 2, stagger: true")
    pipeline = load(kind, body + "observations: {policy: {normalize: true, terms: [{name: o, from: obs}]}}")
    first = Rig(pipeline, 16)
    before = [first.first, *first.run(41)]
    envspec.save_stats(tmp_path / "stats.json", before[-1].stats)
    stats = envspec.load_stats(tmp_path / "stats.json")
    assert (stats.steps, stats.levels) == (656, before[-1].stats.levels) and min(stats.levels["mass"]) > 0
    assert_array_equal(stats.progress.results, before[-1].stats.progress.results)

    second = Rig(pipeline, lanes, stats=stats, resume=True)
    after = [second.first, *second.run(9)]
    assert after[0].stats.levels == stats.levels and after[-1].stats.steps == 656 + 9 * lanes
    assert after[-1].stats.observations["policy"].count == stats.observations["policy"].count + 10 * lanes
    third = Rig(pipeline, 16, stats=after[-1].stats, resume=True).run(9)
    old, new, newest = ({*np.ravel([view.params["other"] for view in run])} for run in (before, after, third))
    assert not (old & new or old & newest or new & newest)
    assert_array_equal(after[0].params["own"][:3], before[0].params["own"][:3])
    assert 0 < third[0].truncated.sum() < 16  # the lanes are staggered again

    anew = Rig(pipeline, 16, stats=stats).first
    assert (anew.stats.steps, anew.stats.levels) == (0, {"mass": (0, 0)})
    assert_array_equal(anew.params["other"], before[0].params["other"])


def test_a_resumed_env_does_not_give_its_first_lane_the_bare_envs_first_episode(load):
    pipeline = load("gymnasium")
    first = Rig(pipeline, 1)
    assert Rig(pipeline, 1, stats=first.step().stats, resume=True).first.obs[0, 2] != first.first.obs[0, 2]


def test_a_changed_curriculum_keeps_the_levels_of_the_paths_that_stay(load, kind):
    stats = Rig(load("gymnasium", INTERVAL), 64).run(20)[-1].stats
    body = INTERVAL.replace("randomize:\n", "randomize:\n  a: {target: joint.damping, add: {uniform: [0, 1]}}\n")
    ramp = "curriculum:\n  ramp: {of: a, schedule: [{step: 0, level: 0}, {step: 2560, level: 1}]}\n"
    resumed = Rig(load(kind, body.replace("curriculum:\n", ramp)), 2, stats=stats, resume=True).first
    assert resumed.stats.levels == {"a": (0.5, 0.5), "mass": stats.levels["mass"]}


def test_the_steps_are_counted_beyond_32_bits(load, kind, tmp_path):
    pipeline = load(kind, MASS + "curriculum: {c: {of: mass, schedule: [{step: 0, level: 0}, {step: 2e10, level: 1}]}}")
    envspec.save_stats(path := tmp_path / "stats.json", Rig(load("gymnasium", MASS), 1).first.stats)
    path.write_text(path.read_text().replace('"steps": 0', f'"steps": {600 * 2**24 - 5}'))
    view = Rig(pipeline, 8, stats=envspec.load_stats(path), resume=True).step()
    assert view.stats.steps == 600 * 2**24 + 3 and view.levels["mass"][0] == pytest.approx(0.50332, abs=1e-5)


def test_the_first_releases_statistics_resume_from_their_samples_with_a_warning():
    pipeline, stats = (
        envspec.load(TESTS / "samples/every_key.yaml"),
        envspec.load_stats(TESTS / "samples/v1/stats.json"),
    )
    assert (stats.steps, stats.levels) == (None, {})
    with pytest.warns(UserWarning, match="do not say how far"):
        assert pipeline.make_train(stats=stats, resume=True).stats.steps == stats.observations["policy"].count
    with pytest.raises(envspec.EnvspecError, match="needs the run's statistics"):
        pipeline.make_train(resume=True)
    with pytest.raises(envspec.EnvspecError, match="only a training env"):
        pipeline.make_eval(stats=stats, resume=True)


@pytest.mark.parametrize("edit", [{"steps": -1}, {"curriculum": {"a": {"levels": [0, 2]}}}, {"curriculum": {"a": {}}}])
def test_damaged_progress_is_refused(load, tmp_path, edit):
    envspec.save_stats(path := tmp_path / "stats.json", load("gymnasium", INTERVAL).make_train().stats)
    data = json.loads(path.read_text())
    path.write_text(json.dumps(data | {"progress": data["progress"] | edit}))
    with pytest.raises(envspec.EnvspecError, match="damaged"):
        envspec.load_stats(path)


@pytest.mark.parametrize(
    ("entries", "path", "words"),
    [
        ("a: {of: [mas], level: 1}", "a.of[0]", "mass"),
        ("a: {of: [actions.delay], level: 1}", "a.of[0]", "draws nothing at 'actions.delay'"),
        ("a: {of: mass, level: 1}, b: {of: [randomize.mass.scale], level: 1}", "b.of[0]", "in the entry a already"),
        ("a: {of: mass, schedule: [{step: 9, level: 0}, {step: 5, level: 1}]}", "a.schedule[1].step", "back in time"),
        ("a: {of: mass, schedule: [{step: 0, level: 2}]}", "a.schedule[0].level", "1"),
        ("a: {of: mass, schedule: [{step: 0, level: 1}], level: 0}", "a.level", "exclude each other"),
        ("a: {of: mass}", "a", "one of schedule, adaptive, level"),
        ("a: {of: mass, adaptive: {above: 1, below: 2}}", "a.adaptive.below", "over `above`"),
        ("a: {of: mass, adaptive: {above: 1, metric: retrun}}", "a.adaptive.metric", "return"),
        ("a: {of: [mass], level: 1, from: 0}", "a.of[0]", "outside the range"),
        ("a: {of: [own], adaptive: {above: 1}}", "a.of[0]", "once for each env"),
        ("a: {of: [fixed], level: 1}", "a.of[0]", "only one value"),
    ],
)
def test_validate_finds_a_curriculums_mistakes(write, entries, path, words):
    terms = (
        "own: {target: joint.damping, add: {uniform: [0, 1]}, per: env}, fixed: {target: joint.armature, add: 1}, mass:"
    )
    (found,), _ = document.validate(
        write("gymnasium", MASS.replace("{mass:", "{" + terms) + f"curriculum: {{{entries}}}")
    )
    assert found.path == f"curriculum.{path}" and words in found.message + found.hint, found


def test_a_task_collector_refuses_a_curriculum(load):
    body = MASS.replace("]}}", "]}, per: task}") + "tasks: {train: 2, test: 2}\ncurriculum: {c: {of: mass, level: 0}}"
    with pytest.raises(envspec.EnvspecError, match="keeps no levels"):
        make_collector(load("gymnasium", body), lambda _: None, 1)


def test_the_report_gives_the_ranges_that_training_had_reached(load, tmp_path):
    pipeline = load("gymnasium", INTERVAL)
    train, stats = pipeline.make_train(), {}
    for name, levels in {"early": (0.5, 0.25), "late": 1}.items():
        train.set_levels({"mass": levels})
        stats[name] = train.stats
    report = envspec.evaluate(pipeline, dict.fromkeys(stats, lambda obs: np.zeros((len(obs), 2))), 2, stats=stats)
    assert [" ".join(line.split()) for line in str(report).splitlines()[-3:]] == [
        "mass early 0.6 to 1.5 0.2 to 3",
        "mass late 0.2 to 3 0.2 to 3",
        "training of early had not reached the full range of mass, and the variants are played on the full ranges",
    ]
    report.save(tmp_path)
    assert json.loads((tmp_path / "results.json").read_text())["curriculum"][0]["reached"] == [0.6, 1.5]
    page = (tmp_path / "report.html").read_text()
    assert "Training of early had not reached" in page and "<td>0.6 to 1.5</td>" in page


def test_show_lists_the_curriculum_and_draws_its_schedule(tmp_path):
    ramp = "curriculum: {ramp: {of: [mass], schedule: [{step: 0, level: 0}, {step: 2e6, level: 1}]}}"
    (path := tmp_path / "spec.yaml").write_text(yaml.safe_dump(spec(MASS + ramp)))
    result = cli("show", path, "--plot", tmp_path / "plot.svg")
    assert "ramp mass 0 at step 0, 1 at step 2,000,000" in " ".join(result.output.split())
    assert "ramp: training steps" in (tmp_path / "plot.svg").read_text()

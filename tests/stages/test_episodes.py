"""An episode's life, on both engines."""

import itertools

import numpy as np
import pytest
from helpers import END, ENVS, NAN_REWARD, NAN_SENSOR, NAN_STATE, Rig, commands, series
from numpy.testing import assert_allclose, assert_array_equal

import envspec

MASS = "randomize: {mass: {target: body.mass, scale: {uniform: [0.5, 2]}}}\n"


def test_a_draw_lasts_one_episode_and_changes_only_in_lanes_that_ended(load, kind):
    rig = Rig(load(kind, MASS + "episode: {length: 3}"), 4)
    views = [rig.first, rig.step(commands(0, END, 0, 0)), *rig.run(6)]
    for before, after in itertools.pairwise(views):
        assert_array_equal(before.params["mass"][:, 0] != after.params["mass"][:, 0], after.done)
        assert_allclose(after.obs[:, 1], 2 * after.params["mass"][:, 0], rtol=1e-6)
    assert series(views, "done").sum() == 9


def test_every_episode_has_a_new_start_and_a_cleared_info(load, kind):
    body = "episode: {length: 2}\nobservations: {policy: {terms: [{name: goal, from: 'obs[2]'}, {name: n, from: info.counter}]}}"
    obs = series(Rig(load(kind, body), 1).run(20), "obs")[:, 0]
    assert len(set(obs[1::2, 0])) == 10
    assert obs[:, 1].tolist() == [11, 10] * 10


def test_the_final_observation_has_the_same_layout_and_normalization(load, kind):
    body = "episode: {length: 4}\nobservations: {policy: {normalize: true, terms: [{name: t, from: 'obs[0]'}]}}"
    last = Rig(load(kind, body), 2).run(4)[-1]
    seen = np.array([0, 1, 2, 3, 0])
    assert_allclose(last.obs, np.full((2, 1), (0 - seen.mean()) / seen.std()), rtol=1e-5)
    assert_allclose(last.final_obs, np.full((2, 1), (4 - seen.mean()) / seen.std()), rtol=1e-5)


def test_failing_on_the_last_step_is_termination(load, kind):
    rig = Rig(load(kind, "episode: {length: 5}"), 3)
    views = [rig.step(commands(END * (t == 3), 0, END * (t == 5))) for t in range(1, 6)]
    assert (views[2].terminated.tolist(), views[2].truncated.tolist()) == ([True, False, False], [False] * 3)
    assert (views[4].terminated.tolist(), views[4].truncated.tolist()) == ([False, False, True], [False, True, False])
    assert views[4].done.dtype == bool
    assert views[4].final_obs[:, 0].tolist() == [2, 5, 5]


def test_action_repeat_stops_at_the_step_that_ends_the_episode(load, kind):
    metrics = {name: {"from": "info.counter", "reduce": name} for name in ("max", "last", "sum", "mean")}
    metrics |= {"early": {"from": "info.first", "reduce": "max"}, "paid": {"from": "reward", "reduce": "sum"}}
    view = Rig(load(kind, f"episode: {{action_repeat: 4}}\nmetrics: {metrics}", ends_at=6), 2).run(2)[-1]
    assert (view.reward[0], view.final_obs[0, 0], view.episode_return[0]) == (2, 6, 6)
    expected = {"max": 16, "last": 16, "sum": 81, "mean": 13.5, "early": 1, "paid": 6}
    assert {name: view.metrics[name][0] for name in expected} == expected


@pytest.mark.parametrize("fault", [NAN_STATE, NAN_REWARD, NAN_SENSOR])
def test_a_nan_ends_its_own_lane_and_nothing_else(load, kind, fault):
    body = """
    observations:
      policy: {history: 2, terms: [{name: all, from: obs}]}
      scaled: {normalize: true, terms: [{name: all, from: obs, delay: 1}]}
    rewards: {normalize: true}
    """
    rig = Rig(load(kind, body), 16)
    clean = rig.run(3)
    rig.reset(0)
    before, view, after = rig.step(), rig.step(commands(*[fault * (lane == 5) for lane in range(16)])), rig.step()
    others = np.arange(16) != 5
    assert_array_equal(view.terminated, ~others)
    assert_array_equal(after.errors["nan"], ~others)
    assert view.reward[5] == 0
    assert_array_equal(view.final_obs["policy"][5], before.obs["policy"][5])
    assert after.obs["policy"][5, [0, 4]].tolist() == [0, 1]
    assert_array_equal(after.obs["policy"][others], clean[2].obs["policy"][others])
    moments = [after.stats.observations["scaled"], after.stats.returns]
    assert all(
        np.isfinite(x).all()
        for x in [view.obs["scaled"], view.final_obs["scaled"], after.reward, *moments[0], *moments[1]]
    )


def test_a_start_that_is_not_finite_is_contained_and_counted(load, kind):
    rig = Rig(load(kind, "episode: {length: 5}", shift=1e39), 2)
    view = rig.step()
    assert np.isfinite([rig.first.obs, view.obs, view.final_obs]).all()
    assert view.terminated.all()
    assert view.errors["nan"].tolist() == [1, 1]


def test_on_nan_error_raises_from_evaluate(load, kind):
    with pytest.raises(envspec.EnvspecError, match=r"NaN.*episode 0 of default"):
        envspec.evaluate(load(kind, "episode: {on_nan: error}"), lambda obs: commands(NAN_REWARD, END), episodes=2)


def test_scaling_starts_from_the_nominal_value_in_every_episode(load, kind):
    rig = Rig(load(kind, "episode: {length: 1}\nrandomize: {mass: {target: body.mass, scale: 1.1}}"), 1)
    assert_allclose(series(rig.run(50), "obs")[:, 0, 1], 2.2, rtol=1e-6)


def test_terms_on_one_element_combine_as_set_then_scales_then_adds(load, kind):
    body = """
    randomize:
      a: {target: body.mass, add: 1}
      b: {target: body.mass, scale: 3}
      c: {target: model.body_mass, set: 5}
      d: {target: body.mass, scale: 2}
      e: {target: body.mass, add: 0.5}
    eval: {unset: {randomize: {c: null}}}
    """
    pipeline = load(kind, body)
    assert Rig(pipeline, 1).first.obs[0, 1] == 5 * 3 * 2 + 1.5
    assert Rig(pipeline, 1, "unset").first.obs[0, 1] == 2 * 3 * 2 + 1.5


def test_per_env_is_drawn_once_for_each_lane(load, kind):
    body = "episode: {length: 1}\nrandomize: {mass: {target: body.mass, scale: {uniform: [1, 2]}, per: env}}"
    mass = series(Rig(load(kind, body), 4).run(5), "obs")[..., 1]
    assert (mass == mass[0]).all()
    assert len(set(mass[0])) == 4


def test_a_variant_changes_only_what_it_names(load, kind):
    body = """
    randomize: {mass: {target: body.mass, set: 5}}
    observations: {policy: {terms: [{name: all, from: obs, noise: {normal: {std: 1}}}]}}
    eval: {quiet: {observations: {policy: {all: {noise: null}}}}}
    """
    pipeline = load(kind, body, random_goal=False)
    assert Rig(pipeline, 1, "quiet").first.obs.tolist() == [[0, 5, 0.5, 0]]
    assert Rig(pipeline, 1, "nominal").first.obs.tolist() == [[0, 2, 0.5, 0]]
    assert Rig(pipeline, 1, "default").first.obs[0, 1] != 5


def test_a_variant_may_change_the_length_and_the_arguments(load, kind):
    pipeline = load(kind, "episode: {length: 9}\neval: {other: {episode: {length: 1}, env: {kwargs: {shift: 7}}}}")
    view = Rig(pipeline, 1, "other").step()
    assert (view.truncated[0], view.final_obs[0, 0]) == (True, 8)


def test_evaluation_has_the_true_reward_and_leaves_training_alone(load, kind):
    module = "host_envs" if kind == "gymnasium" else "jax_envs"
    body = f"""
    wrappers:
      - {{factory: "{module}:Bonus", kwargs: {{amount: 10}}}}
      - {{name: curiosity, factory: "{module}:Bonus", train_only: true}}
    episode: {{length: 3}}
    observations: {{policy: {{normalize: true, terms: [{{name: all, from: obs, noise: {{normal: {{std: 1}}}}}}]}}}}
    rewards: {{scale: 0.5}}
    """
    pipeline = load(kind, body + MASS)
    alone, interrupted = Rig(pipeline, 3).run(6), Rig(pipeline, 3)
    stats = interrupted.run(3)[-1].stats
    evaluated = Rig(pipeline, 3, "default", stats=stats).run(4)
    resumed = interrupted.run(3)
    assert (alone[0].reward[0], alone[2].episode_return[0], evaluated[0].reward[0]) == (6, 36, 11)
    assert_array_equal(evaluated[-1].stats.observations["policy"].mean, stats.observations["policy"].mean)
    assert_array_equal(resumed[-1].obs, alone[-1].obs)
    assert not set(evaluated[0].params["mass"].ravel()) & set(alone[0].params["mass"].ravel())


def test_lanes_and_seeds_have_streams_of_their_own(load, kind):
    pipeline = load(kind, MASS + "episode: {length: 2}")

    def draws(lanes, **options):
        return series(Rig(pipeline, lanes, **options).run(6), "obs")[..., 1:3]

    eight = draws(8)
    assert_array_equal(draws(4), eight[:, :4])
    assert_array_equal(draws(4, first_lane=4), eight[:, 4:])
    assert len(np.unique(eight[1::2])) == 3 * 8 * 2
    assert not set(eight.ravel()) & set(draws(8, seed=1).ravel())


def test_adding_a_term_changes_no_other_draw(load, kind):
    noisy = "observations: {policy: {terms: [%s{name: goal, from: 'obs[2]', noise: {uniform: [0, 1]}}]}}"
    more = MASS.replace("{mass:", "{damping: {target: joint.damping, scale: {uniform: [1, 2]}}, mass:")
    first = Rig(load(kind, MASS + noisy % ""), 3).step()
    second = Rig(load(kind, more + noisy % "{name: a, from: time, noise: {normal: {}}}, "), 3).step()
    assert_array_equal(first.params["mass"], second.params["mass"])
    assert_array_equal(first.obs[:, 0], second.obs[:, 1])


def test_rewards_are_divided_by_the_deviation_of_the_discounted_return(load, kind):
    views = Rig(load(kind, "episode: {length: 3}\nrewards: {scale: 2, normalize: {gamma: 0.5, clip: 4}}"), 2).run(5)
    returns = [1, 1.5, 1.75, 1, 1.5]
    expected = [2 * min(4, 1 / np.sqrt(np.var(returns[: t + 1]) + 1e-8)) for t in range(5)]
    assert_allclose(series(views, "reward")[:, 0], expected, rtol=1e-5)


def test_a_wrong_action_shape_is_refused(load, kind):
    with pytest.raises(envspec.EnvspecError, match=r"shape \(2,\), and 2 lanes need \(2, 2\)"):
        Rig(load(kind), 2).step(np.zeros(2))


def test_wrappers_apply_innermost_first(load, kind):
    wrappers = [{"factory": f"{ENVS[kind]}:{name}"} for name in ("Bonus", "Tripled")]
    rewards = [Rig(load(kind, f"wrappers: {each}"), 1).step().reward[0] for each in (wrappers, wrappers[::-1])]
    assert rewards == [(1 + 1) * 3, 1 * 3 + 1]


def test_an_infinity_counts_as_a_nan(load, kind):
    view = Rig(load(kind), 2).step([[np.inf, 0], [1, 0]])
    assert (view.terminated.tolist(), view.reward.tolist(), view.errors["nan"].tolist()) == ([1, 0], [0, 1], [1, 0])
    assert np.isfinite([view.obs, view.final_obs]).all()


def test_a_metric_from_the_first_sub_step_of_the_last_step_is_kept(load, kind):
    body = "episode: {action_repeat: 4}\nmetrics: {early: {from: info.first, reduce: max}}"
    view = Rig(load(kind, body, ends_at=2), 1).step()
    assert (view.reward[0], view.final_obs[0, 0], view.metrics["early"][0]) == (2, 2, 1)


def test_metrics_start_anew_in_each_episode(load, kind):
    views = Rig(load(kind, "episode: {length: 2}\nmetrics: {paid: {from: reward, reduce: sum}}"), 1).run(4)
    assert [views[1].metrics["paid"][0], views[3].metrics["paid"][0]] == [2, 2]


def test_evaluation_has_no_reward_normalization(load, kind):
    assert Rig(load(kind, "rewards: {scale: 7, normalize: true}"), 1, "default").step().reward.tolist() == [1]

"""SB3's algorithms, buffers and wrappers on a spec: each works, or is refused before training starts."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import DQN, PPO, SAC, HerReplayBuffer
from stable_baselines3.common import vec_env
from stable_baselines3.common.callbacks import EvalCallback

import envspec
from envspec import EnvspecError
from envspec.adapters import sb3

pytestmark = pytest.mark.slow

SEEDED = {"seed": 0}
BRIEF = SEEDED | {"n_steps": 8, "batch_size": 8, "n_epochs": 1}
GAIN = "randomize: {gain: {target: attr.gain, scale: {uniform: [0.5, 1.5]}}}"


@pytest.fixture
def recorder(load):
    return lambda body="", env="Recorder", **kwargs: load(
        "gymnasium", "episode: {length: 4}\n" + body, f"trainer_envs:{env}", **kwargs
    )


def goal_groups(**changes):
    """A group for each key of the observation. A change is to the group's term, or has the group's own keys."""
    groups = {}
    for key in ("observation", "achieved_goal", "desired_goal"):
        change, term = changes.get(key, {}), {"name": "x", "from": f"obs.{key}"}
        is_of_group = change.keys() & {"history", "normalize", "terms"}
        groups[key] = {"terms": [term]} | change if is_of_group else {"terms": [term | change]}
    return f"observations: {json.dumps(groups)}"


@pytest.fixture
def hindsight(load):
    """SAC with HER after some random steps, and no update."""

    def hindsight(body="", episode="", wrap=lambda env: env, seed=0, **options):
        pipeline = load("gymnasium", f"episode: {{length: 10, {episode}}}\n{body}", "trainer_envs:Goal")
        env, settings = wrap(sb3.make_pair(pipeline, 4, **options)[0]), {"seed": seed, "learning_starts": 999}
        return SAC("MultiInputPolicy", env, replay_buffer_class=HerReplayBuffer, buffer_size=999, **settings).learn(200)

    return hindsight


def replayed_rewards(model):
    np.random.seed(0)
    return model.replay_buffer.sample(500).rewards.numpy()


CALIBRATED = {"offset": [3, -2], "scale": [10, 0.5]}
DISTURBED = {"history": 2, "normalize": True, "terms": [{"name": "x", "from": "obs.observation", "delay": 1}]}


@pytest.mark.parametrize(
    ("body", "scale", "bonus"),
    [
        ("rewards: {scale: 0.1}", 0.1, 0),
        ("rewards: {clip: [-0.25, 1], scale: 2}", 0.5, 0),
        (goal_groups(achieved_goal=CALIBRATED, desired_goal=CALIBRATED), 1, 0),
        (goal_groups(observation=DISTURBED), 1, 0),
        ("wrappers: [{factory: 'trainer_envs:HonestBonus'}]\nrewards: {scale: 2}", 2, 0.5),
        ("randomize: {speed: {target: attr.speed, scale: 1}}", 1, 0),
    ],
    ids=["scaled rewards", "clipped rewards", "calibrated goals", "another group", "wrapper", "randomized dynamics"],
)
def test_her_relabels_rewards_as_the_specs_env_gives_them(hindsight, body, scale, bonus):
    plain = replayed_rewards(hindsight())
    assert set(plain.ravel()) == {-1, 0}
    assert_allclose(replayed_rewards(hindsight(body)), (plain + bonus) * scale, rtol=1e-6)


def on_both_goals(change):
    return goal_groups(achieved_goal=change, desired_goal=change)


SWAPPED = [{"name": "y", "from": "obs.achieved_goal[1]"}, {"name": "x", "from": "obs.achieved_goal[0]"}]


@pytest.mark.parametrize(
    ("body", "options", "words"),
    [
        (on_both_goals({"normalize": True}), {}, "observations.achieved_goal.normalize"),
        (on_both_goals({"normalize": True}), {"seed": None}, "observations.desired_goal.normalize"),
        (on_both_goals({"history": 2}), {}, "observations.achieved_goal.history"),
        (on_both_goals({"clip": [-0.5, 0.5]}), {}, "achieved_goal.x.clip"),
        (on_both_goals({"noise": {"uniform": [-0.1, 0.1]}}), {}, "achieved_goal.x.noise"),
        (on_both_goals({"bias": {"uniform": [-0.1, 0.1]}}), {}, "achieved_goal.x.bias"),
        (on_both_goals({"delay": 1}), {}, "achieved_goal.x.delay"),
        (on_both_goals({"dropout": 0.1}), {}, "achieved_goal.x.dropout"),
        (goal_groups(achieved_goal={"scale": 2}), {}, "the same width, `offset` and `scale`"),
        (goal_groups(achieved_goal={"terms": SWAPPED}), {}, "whole and in its order"),
        (goal_groups(achieved_goal={"from": "obs.observation"}), {}, "not the env's obs.achieved_goal"),
        (goal_groups(observation={"from": "obs.desired_goal[0]"}), {}, "shows the desired goal too"),
        (goal_groups(observation={"from": "group.desired_goal"}), {}, "shows the desired goal too"),
        (goal_groups(observation={"from": "reward"}), {}, "shows the reward"),
        ("observations: {policy: {terms: [{name: x, from: obs.observation}]}}", {}, "has no achieved_goal"),
        ("", {"group": "observation"}, "hides the goals"),
        ("rewards: {normalize: true}", {}, "rewards.normalize"),
        ("", {"episode": "action_repeat: 2"}, "episode.action_repeat"),
        ("", {"wrap": lambda env: vec_env.VecFrameStack(env, 2)}, "as VecFrameStack has changed them"),
        ("wrappers: [{factory: 'trainer_envs:Bonus'}]", {}, "give it a compute_reward to match"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "",
)
def test_her_is_refused_by_name_where_a_reward_cannot_be_recomputed(hindsight, body, options, words):
    with pytest.raises(EnvspecError, match=words):
        hindsight(body, **options)


def test_her_is_refused_before_its_first_update_if_the_reward_depends_on_a_draw(hindsight):
    model = hindsight("randomize: {radius: {target: attr.radius, scale: {uniform: [0.5, 2]}}}")
    with pytest.raises(EnvspecError, match=r"randomize\.radius"):
        replayed_rewards(model)


@pytest.mark.parametrize(
    ("algorithm", "settings", "actions", "values"),
    [
        (PPO, BRIEF, "discrete", {-1, 0, 1}),
        (DQN, SEEDED, "discrete", {-1, 0, 1}),
        (PPO, BRIEF, "multi", {-1, 0, 1, 5, 6}),
    ],
)
def test_discrete_actions_reach_the_env_from_their_own_start(recorder, tmp_path, algorithm, settings, actions, values):
    pipeline = recorder(actions=actions)
    train, _ = sb3.make_pair(pipeline)
    model = algorithm("MlpPolicy", train, **settings).learn(112)
    assert set(np.ravel(train.get_attr("actions")[0])) == values
    sb3.save(model, tmp_path / "model.zip")
    obs, start = train.reset(), pipeline.make_train().single_action_space.start
    for policy, _ in (sb3.to_policy(model), sb3.load(tmp_path / "model.zip")):
        assert_array_equal(policy(obs), model.predict(obs, deterministic=True)[0] + start)


@pytest.mark.parametrize(("observations", "kind"), [("discrete", "Mlp"), ("multi", "Mlp"), ("dict", "MultiInput")])
def test_discrete_observations_may_start_anywhere(recorder, tmp_path, observations, kind):
    pipeline = recorder(observations=observations)
    train, _ = sb3.make_pair(pipeline, 2)
    model = PPO(f"{kind}Policy", train, **BRIEF).learn(32)
    sb3.save(model, tmp_path / "model.zip")
    train.seed(1)
    expected = model.predict(train.reset(), deterministic=True)[0]
    assert_array_equal(sb3.load(tmp_path / "model.zip")[0](pipeline.make_train(2).reset(seed=1)[0]), expected)


@pytest.mark.parametrize("reset_num_timesteps", [False, True])
def test_each_resumed_run_draws_new_episodes_and_the_same_ones_when_repeated(recorder, tmp_path, reset_num_timesteps):
    pipeline, path = recorder(GAIN), tmp_path / "model.zip"

    def gains(model):
        model.learn(32, reset_num_timesteps=reset_num_timesteps)
        return [gain for lane in model.get_env().get_attr("gains") for gain in lane]

    model = PPO("MlpPolicy", sb3.make_pair(pipeline, 2)[0], **BRIEF)
    drawn = gains(model)
    for _ in range(2):
        sb3.save(model, path)
        model = sb3.load_model(path, pipeline, 2)
        drawn += (latest := gains(model))
    assert len(set(drawn)) == len(drawn) == 30
    assert gains(sb3.load_model(path, pipeline, 2)) == latest
    assert set(gains(PPO.load(path, env=sb3.make_pair(pipeline, 2)[0]))).isdisjoint(drawn[:10])


def test_a_recurrent_policy_is_refused_on_trials_of_several_episodes(recorder):
    pipeline = recorder(GAIN.replace("]}}}", "]}, per: task}}") + "\ntasks: {train: 5, test: 2, episodes: 3}")
    model = RecurrentPPO("MlpLstmPolicy", sb3.make_pair(pipeline)[0], n_steps=8, batch_size=8)
    with pytest.raises(EnvspecError, match=r"tasks\.episodes"):
        model.learn(8)
    assert model.num_timesteps == 0
    assert PPO("MlpPolicy", sb3.make_pair(pipeline)[0], **BRIEF).learn(8).num_timesteps == 8


def test_a_mask_that_only_training_would_get_gives_a_warning_and_no_evaluation_without_it(recorder, tmp_path):
    pipeline = recorder(env="Masked", actions="discrete")
    with pytest.warns(UserWarning, match=r"actions\.mask"):
        model = MaskablePPO("MlpPolicy", sb3.make_pair(pipeline)[0], **BRIEF).learn(8)
    model.save(tmp_path / "model.zip")
    for policy, _ in (sb3.to_policy(model), sb3.load(tmp_path / "model.zip")):
        with pytest.raises(EnvspecError, match="is given no mask"):
            policy(pipeline.make_eval().reset(seed=0)[0])


class Counting(vec_env.VecEnvWrapper):
    """It changes nothing that a policy sees, and steers the env as a curriculum would."""

    def __init__(self, venv):
        super().__init__(venv)
        self.rewards = []

    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        step = self.venv.step_wait()
        self.rewards.append(step[1])
        self.set_attr("gain", len(self.rewards))
        return step


class Doubling(Counting):
    def step_wait(self):
        obs, *rest = self.venv.step_wait()
        obs *= 2
        return obs, *rest


class Mirroring(Counting):
    def step_async(self, actions):
        self.venv.step_async(-actions)


@pytest.mark.parametrize(
    ("wrap", "words"),
    [
        (lambda env: vec_env.VecFrameStack(env, 4), "the spec's `history`"),
        (lambda env: vec_env.VecCheckNan(vec_env.VecNormalize(env)), "the spec's `normalize`"),
        (lambda env: vec_env.VecExtractDictObs(env, "x"), "pass group="),
        (Doubling, "Doubling, which changes"),
        (Mirroring, "Mirroring, which changes"),
    ],
)
def test_a_wrapper_that_the_policy_cannot_do_without_is_refused(recorder, tmp_path, wrap, words):
    train, evaluation = map(wrap, sb3.make_pair(recorder(observations="dict" if "group" in words else "box")))
    model = PPO("MlpPolicy", train, **BRIEF)
    keep_best = EvalCallback(evaluation, callback_on_new_best=sb3.SaveCheckpoint(tmp_path / "model.zip"))
    for use in (sb3.to_policy, lambda model: sb3.save(model, tmp_path / "model.zip"), lambda m: m.learn(8, keep_best)):
        with pytest.raises(EnvspecError, match=words):
            use(model)
    assert (model.num_timesteps, list(tmp_path.glob("*.zip"))) == (0, [])


@pytest.mark.parametrize("observations", ["box", "image"])
def test_a_wrapper_that_only_watches_is_left_behind_undisturbed(recorder, tmp_path, observations):
    pipeline = recorder(observations=observations)
    env = Counting(vec_env.VecCheckNan(sb3.make_pair(pipeline)[0]))
    sb3.save(PPO("MlpPolicy", env, **BRIEF).learn(8), tmp_path / "model.zip")
    assert (len(env.rewards), env.get_attr("gain"), len(env.get_attr("actions")[0])) == (8, [8], 8)
    policy, stats = sb3.load(tmp_path / "model.zip", pipeline)
    assert envspec.evaluate(pipeline, policy, 2, stats=stats)["default"].mean.value == 4

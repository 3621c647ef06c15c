"""A curriculum within each unmodified trainer: the levels move, its log shows them, and a checkpoint goes on from them.

RLlib's are in its own file, which keeps Ray from starting.
"""

import csv
import zipfile

import pytest
from helpers import INTERVAL, python

import envspec

pytestmark = pytest.mark.slow

RAMP = "  ramp: {of: wear, schedule: [{step: 0, level: 0}, {step: 10000, level: 1}]}\n"
BOTH = INTERVAL.replace("randomize:\n", "randomize:\n  wear: {target: joint.damping, add: {uniform: [0, 1]}}\n") + RAMP


def assert_has_come_to(stats, steps, at_least):
    assert stats.steps == steps and stats.levels["wear"] == pytest.approx((steps / 10000,) * 2)
    assert min(stats.levels["mass"]) >= at_least


def test_sb3(load, tmp_path):
    from stable_baselines3 import PPO
    from stable_baselines3.common.logger import configure

    from envspec.adapters import sb3

    pipeline = load("gymnasium", "actions: {clip: [-1, 1]}" + BOTH)
    train, evaluation = sb3.make_pair(pipeline, 16, workers=2)
    model = PPO("MlpPolicy", train, n_steps=16, batch_size=256, n_epochs=1, seed=0)
    model.set_logger(configure(str(tmp_path), ["csv"]))
    sb3.save(model.learn(1024), tmp_path / "model.zip")
    train.close(), evaluation.close()
    assert_has_come_to(saved := envspec.load_stats(tmp_path / "model.zip"), 1024, 0.2)
    rows = list(csv.DictReader((tmp_path / "progress.csv").read_text().splitlines()))
    assert [float(row["curriculum/wear/high"]) for row in rows] == pytest.approx([0.0256, 0.0512, 0.0768, 0.1024])
    assert float(rows[-1]["curriculum/mass/low"]) == saved.levels["mass"][0] and evaluation.levels["mass"] == (1, 1)

    model = sb3.load_model(tmp_path / "model.zip", pipeline, 32)
    assert model.get_env().levels == saved.levels
    assert_has_come_to(sb3.to_policy(model.learn(512))[1], 1536, min(saved.levels["mass"]) + 0.05)


def test_rsl_rl(load, kind, tmp_path):
    from rsl_rl_runners import runner_of
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    from envspec.adapters import rsl_rl

    groups = "observations: {policy: {terms: [{name: o, from: obs}]}, critic: {terms: [{name: o, from: obs}]}}\n"
    pipeline = load(kind, groups + BOTH)
    runner = runner_of(rsl_rl.make_env(pipeline, 32), tmp_path / "log")
    runner.learn(4)
    rsl_rl.save(runner, tmp_path / "model.zip")
    assert_has_come_to(saved := envspec.load_stats(tmp_path / "model.zip"), 1024, 0.15)
    events = EventAccumulator(str(tmp_path / "log")).Reload()
    assert [each.value for each in events.Scalars("curriculum/wear/low")] == pytest.approx(
        [0.0144, 0.04, 0.0656, 0.0912]
    )

    runner = runner_of(rsl_rl.make_env(pipeline, 64, stats=saved, resume=True))
    with zipfile.ZipFile(tmp_path / "model.zip") as entries, entries.open("runner.pt") as own:
        runner.load(own)
    runner.learn(1)
    assert_has_come_to(rsl_rl.to_policy(runner)[1], 1536, min(saved.levels["mass"]) + 0.05)
    runner.env.set_levels({"mass": 1})
    assert runner.env.levels["mass"] == (1, 1)


ON_TWO_DEVICES = """
import sys, warnings, jax, pytest, envspec
from brax import envs
from brax.training.agents.ppo import train as ppo
from envspec.adapters import brax

pipeline, file, logs, saved = envspec.load(sys.argv[1]), sys.argv[2], [], []
network = {"policy_hidden_layer_sizes": (4,), "value_hidden_layer_sizes": (4,)}
sizes = dict(num_envs=32, batch_size=32, num_minibatches=1, unroll_length=8, num_updates_per_batch=1, run_evals=False)
training = brax.ppo(pipeline, **network)
with pytest.raises(envspec.EnvspecError, match="the curriculum's steps and levels"):
    ppo.train(**training.arguments, **sizes, num_timesteps=1024, num_resets_per_eval=2)
_, params, _ = ppo.train(
    **training.arguments, **sizes, num_timesteps=1024, num_evals=3, log_training_metrics=True, save_checkpoint_path=file + "_own",
    progress_fn=lambda steps, metrics: logs.append(metrics), policy_params_fn=lambda *given: saved.append(given[2]),
)
training.save(file, params)
stats, halfway = envspec.load_stats(file), training.to_policy(saved[1])[1]
assert (halfway.steps, stats.steps) == (512, 1024) and stats.levels["wear"] == (0.1024, 0.1024)
# In 16 rounds of episodes, each device alone would have about 64 results for an end, and move it three times.
assert 0 < min(halfway.levels["mass"]) < min(stats.levels["mass"]) and sum(stats.levels["mass"]) >= 0.45, stats.levels
shown = [each["episode/curriculum/wear/low"] for each in logs if "episode/curriculum/wear/low" in each]
assert 0.07 < max(shown) <= 0.1024, shown

# Brax's own checkpoint starts the env with the levels and the moments of the returns.
class Spy(envs.Wrapper):
    def reset(self, keys):
        state = self.env.reset(keys)
        jax.debug.callback(starts.append, state.pipeline_state.stats)
        return state

arguments, starts, own = brax.ppo(pipeline, **network).arguments, [], file + "_own/000000001024"
ppo.train(**arguments | {"environment": Spy(arguments["environment"])}, **sizes, num_timesteps=0, restore_checkpoint_path=own)
jax.effects_barrier()
assert envspec.load_stats(own).levels == starts[0].levels == stats.levels
assert starts[0].returns.count == 512 and starts[0].returns.variance == pytest.approx(stats.returns.variance)

training = brax.ppo(pipeline, resume=file, **network)
assert (training.arguments["restore_params"][2]["params"]["hidden_0"]["kernel"] == params[2]["params"]["hidden_0"]["kernel"]).all()
later = training.to_policy(ppo.train(**training.arguments, **sizes, num_timesteps=512)[1])[1]
assert later.steps == 1536 and later.levels["wear"] == (0.1536, 0.1536)
assert all(now > then for now, then in zip(later.levels["mass"], stats.levels["mass"])), later.levels
with pytest.raises(envspec.EnvspecError, match="network options"):
    brax.ppo(pipeline, resume=file)
with pytest.warns(UserWarning, match="hold no levels"):
    ppo.train(**brax.ppo(pipeline, **network).arguments, **sizes, num_timesteps=0, restore_params=params)
"""


def test_brax_on_two_devices(write, tmp_path):
    python(
        ON_TWO_DEVICES,
        write("brax", BOTH + "rewards: {normalize: true}"),
        tmp_path / "model.zip",
        JAX_NUM_CPU_DEVICES="2",
    )

"""What only the JAX engine promises: purity, one trace, spare starts, a lean state, devices."""

import socket
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import jax_envs
import numpy as np
import pytest
from helpers import END, EXAMPLES, Rig, commands, only_diagnostic, python, series
from jax_rollouts import STEPS, rollout
from numpy.testing import assert_allclose, assert_array_equal

import envspec
from envspec.engines.jax.lanes import JaxLanes
from envspec.engines.jax.random import lane_keys
from envspec.engines.jax.state import with_values
from envspec.kinds.making import make_simulation
from envspec.pipeline import program_of
from envspec.plan.plan import TRAIN
from envspec.stages.observer import stacked
from envspec.stats.statistics import Moments, Stats

RANDOM_LENGTHS = """
randomize: {mass: {target: body.mass, set: {integers: [1, 6]}}}
episode: {length: 5}
observations:
  policy: {history: 2, terms: [{name: all, from: obs, noise: {normal: {std: 0.1}}, delay: {integers: [0, 2]}}]}
"""
LANES = 5


def naive_rollout(pipeline, key):
    """The oracle: no spares. Every lane is reset at every step, and the result is kept where an episode ended."""
    program = program_of(pipeline)
    plan = program.plan(program.training)
    lanes = JaxLanes(plan, make_simulation(plan, program.opened_env(program.training)))
    keys = lane_keys(jax.random.key_data(key), TRAIN, jnp.arange(LANES))

    def start(number):
        return lanes.start(lanes.prepare(plan.values, keys, number, None))

    def shown(play):
        return stacked(jnp, plan.layout.groups, play.episode.observations)["policy"]

    def step(carry, _):
        ended, ending, _ = lanes.step(plan.values, carry[0], jnp.zeros((LANES, 2)))
        done = ending.terminated | ending.truncated
        play = jax.tree.map(jax.vmap(jnp.where), jax.tree.map(lambda _: done, ended), start(carry[1] + 1), ended)
        params = {"mass": play.episode.draws.columns[:, :1]}
        return (play, carry[1] + done), (shown(play), shown(ended), ending.terminated, ending.truncated, params)

    zero = jnp.zeros(LANES, int)
    return jax.lax.scan(step, (start(zero), zero), length=STEPS)[1]


@pytest.mark.smoke
def test_spare_starts_equal_resetting_at_every_step_also_under_vmap(load):
    pipeline, keys = load("brax", RANDOM_LENGTHS, ends_at="mass"), jax.random.split(jax.random.key(0), 6)
    env, naive = pipeline.make_train(LANES), jax.jit(lambda key: naive_rollout(pipeline, key))
    batched, single = jax.vmap(lambda key: rollout(env, key)[1])(keys), jax.jit(lambda key: rollout(env, key)[1])
    for index, key in enumerate(keys):
        expected = naive(key)
        for found in (single(key), jax.tree.map(lambda leaf, index=index: leaf[index], batched)):
            jax.tree.map(lambda a, b: assert_allclose(a, b, atol=1e-6), found, expected)
    terminated, truncated = batched[2:4]
    assert truncated.any()
    assert (terminated[:, :-2] & terminated[:, 1:-1] & terminated[:, 2:]).any()  # one-step episodes, back to back


class Counted(jax_envs.Toy):
    resets = []  # noqa: RUF012

    def reset(self, key):
        jax.debug.callback(lambda _: Counted.resets.append(1), key)
        return super().reset(key)


def test_the_env_is_reset_about_once_for_each_episode_also_under_vmap(load):
    env = load("brax", "episode: {length: 10}", f"{__name__}:Counted").make_train(3)
    Counted.resets.clear()
    jax.block_until_ready(jax.vmap(lambda key: rollout(env, key))(jax.random.split(jax.random.key(0), 2)))
    jax.effects_barrier()
    assert len(Counted.resets) == 2 * 3 * (1 + STEPS // 10)


@pytest.mark.smoke
def test_step_is_traced_once_across_resets(load):
    body = (
        RANDOM_LENGTHS.replace("history: 2", "normalize: true")
        + "rewards: {normalize: true}\nmetrics: {m: {from: reward}}"
    )
    env, traces = load("brax", body, ends_at="mass").make_train(4), []
    step = jax.jit(lambda state, action: traces.append(1) or env.step(state, action))
    state = env.reset(jax.random.key(0))
    for _ in range(20):
        state = step(state, jnp.zeros((4, 2)))
    assert len(traces) == 1


@pytest.mark.smoke
def test_nothing_leaks_and_the_users_env_is_untouched(load):
    pipeline = load("brax", RANDOM_LENGTHS + "wrappers: [{factory: 'jax_envs:Bonus'}]")
    users = program_of(pipeline).opened_env(program_of(pipeline).training).env
    before = [dict(vars(layer)) for layer in (users, users.env)]
    with jax.checking_leaks():
        state, _ = jax.jit(lambda key: rollout(pipeline.make_train(4), key, 3))(jax.random.key(0))
    assert all(
        vars(layer)[name] is value
        for layer, old in zip((users, users.env), before, strict=True)
        for name, value in old.items()
    )
    assert users.reset(jax.random.PRNGKey(0)).obs[1] == 2
    assert state.reward.tolist() == [2] * 4  # the inner wrapper ran


def test_step_changes_neither_argument_and_keys_may_be_raw(load):
    env = load("brax", RANDOM_LENGTHS).make_train(2)
    state, action = env.reset(jax.random.key(3)), commands(END, 0)
    copy = jax.tree.map(np.array, state)
    env.step(state, action)
    jax.tree.map(assert_array_equal, copy, state)
    jax.tree.map(assert_array_equal, copy, env.reset(jax.random.PRNGKey(3)))
    assert_array_equal(action, commands(END, 0))
    with pytest.raises(envspec.EnvspecError, match="one key"):
        env.reset(jax.random.split(jax.random.key(0)))


def test_only_live_state_is_carried_and_all_of_it_gives_the_same(load, monkeypatch):
    def run():
        rig = Rig(load("brax", RANDOM_LENGTHS, ends_at="mass"), 2)
        return series(rig.run(12), "obs"), sum(leaf.nbytes for leaf in jax.tree.leaves(rig.state)) // 2

    obs, size = run()
    monkeypatch.setattr("envspec.compat.jax.partial_eval", None)
    full_obs, full_size = run()
    assert_array_equal(obs, full_obs)
    assert size < 500
    assert full_size > 8000  # the toy's info holds 4,000 bytes that nothing reads


def test_the_envs_own_metrics_add_up_over_repeats_and_qpos_is_at_hand(load):
    rig = Rig(load("brax", "episode: {action_repeat: 3}"), 2)
    assert [view.metrics["first"].tolist() for view in rig.run(2)] == [[1, 1], [0, 0]]
    assert (rig.env.qpos(rig.state).tolist(), rig.env.qvel(rig.state).shape) == ([[6], [6]], (2, 1))


def test_envs_that_cannot_work_are_refused_by_name(load):
    assert "AutoResetWrapper" in only_diagnostic(lambda: load("brax", env="stock_wrapped")).message
    with pytest.raises(envspec.EnvspecError, match=r"disagree on state.info\['late'\]"):
        Rig(load("brax", env="Broken", habit="grows its state"), 1)
    with pytest.raises(TypeError, match="no option autoreset_mode"):
        load("brax").make_train(1, autoreset_mode="same_step")


DEVICES = """
import re, sys
import jax, jax.numpy as jnp, numpy as np, envspec, pytest
from numpy.testing import assert_allclose
from jax_rollouts import rollout

pipeline, key = envspec.load(sys.argv[1]), jax.random.key(0)
state, expected = jax.jit(lambda key: rollout(pipeline.make_train(8), key))(key)

def same(found, merge=lambda leaf: leaf):
    jax.tree.map(lambda a, b: assert_allclose(merge(a), b, atol=1e-4), found, expected)

for mesh in (jax.make_mesh((4,), ("x",)), jax.sharding.Mesh(np.array(jax.devices()).reshape(2, 2), ("a", "b"))):
    env = pipeline.make_train(8, mesh=mesh)
    last, found = jax.jit(lambda key: rollout(env, key))(key)
    same(found)
    assert len(last.obs.sharding.device_set) == 4
    text = jax.jit(env.step).lower(last, jnp.zeros((8, 2))).compile().as_text()
    assert set(re.findall(r" (all-reduce|all-gather|all-to-all|collective-permute|reduce-scatter)", text)) == {"all-reduce"}
    sent = [shape for line in text.splitlines() if " all-reduce(" in line for shape in re.findall(r"\\w+\\[\\d*\\]", line.split(" all-reduce(")[0])]
    assert set(sent) == {"f32[4]"}, sent

env = pipeline.make_train(8, axis_name="i")
last, found = jax.pmap(lambda key: rollout(env, key), "i")(jnp.stack([key] * 4))
same(found, lambda leaf: np.concatenate(np.asarray(leaf), axis=1))
assert_allclose(last.stats.observations["policy"].variance, np.stack([state.stats.observations["policy"].variance] * 4), rtol=1e-4)

mesh, P = jax.sharding.Mesh(np.array(jax.devices()), ("i",)), jax.sharding.PartitionSpec
same(jax.jit(jax.shard_map(lambda key: rollout(env, key)[1], mesh=mesh, in_specs=P(), out_specs=P(None, "i"), check_vma=False))(key))

# One device sees only 0 and the other only 2.
env = envspec.load(sys.argv[2]).make_train(4, axis_name="i")
def step(value):
    first = env.reset(key)
    return env.step(first.replace(stats=jax.tree.map(jnp.zeros_like, first.stats)), jnp.full((2, 2), value)).stats
moments = jax.pmap(step, "i")(jnp.array([0.0, 2.0])).observations["policy"]
assert moments.mean.tolist() == moments.variance.tolist() == [[1], [1]]

with pytest.raises(envspec.EnvspecError, match="6 lanes do not split evenly over 4 devices"):
    pipeline.make_train(6, mesh=mesh)
with pytest.raises(envspec.EnvspecError, match="inside a pmap"):
    env.reset(key)
print("done")
"""
SHARDED = RANDOM_LENGTHS.replace("history: 2", "normalize: true")


@pytest.mark.slow
@pytest.mark.smoke
def test_devices_give_the_same_draws_and_send_only_statistics(write):
    specs = (
        write("brax", SHARDED, ends_at="mass"),
        write("brax", "observations: {policy: {normalize: true, terms: [{name: a, from: 'obs[3]'}]}}"),
    )
    assert python(DEVICES, *specs, JAX_NUM_CPU_DEVICES="4").endswith("done\n")


PROCESS = """
import sys, jax
jax.config.update("jax_cpu_collectives_implementation", "gloo")
jax.distributed.initialize(sys.argv[2], 2, int(sys.argv[3]), coordinator_bind_address=sys.argv[2], cluster_detection_method="deactivate")
import numpy as np, envspec
from jax._src import distributed
from numpy.testing import assert_allclose
from jax_rollouts import rollout

pipeline, key = envspec.load(sys.argv[1]), jax.random.key(0)
expected = jax.jit(lambda: rollout(pipeline.make_train(8), jax.random.key(0), 10)[0])()
env = pipeline.make_train(8, mesh=jax.sharding.Mesh(np.array(jax.devices()), ("i",)))
run = jax.jit(lambda: rollout(env, jax.random.key(0), 10)[0]).lower().compile()
distributed.global_state.client.wait_at_barrier("compiled", 200_000)  # the collectives wait only 30 s for each other
found = run()
(shard,) = found.obs.addressable_shards
assert_allclose(shard.data, np.asarray(expected.obs)[shard.index], atol=1e-4)
assert_allclose(found.stats.observations["policy"].mean, expected.stats.observations["policy"].mean, rtol=1e-4)
print("lanes from", shard.index[0].start)
"""


@pytest.mark.slow
@pytest.mark.long
def test_two_processes_share_one_batch(write):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    spec = write("brax", SHARDED, "Robot", xml="ONE_SERVO")  # real MJX
    with ThreadPoolExecutor(2) as pool:
        outputs = list(pool.map(lambda rank: python(PROCESS, spec, address, rank), range(2)))
    assert [output.splitlines()[-1] for output in outputs] == ["lanes from 0", "lanes from 4"]


@pytest.mark.slow
@pytest.mark.smoke
def test_playgrounds_cartpole_runs_under_jit_and_scan_without_leaks():
    pipeline = envspec.load(EXAMPLES / "cartpole_balance.yaml")
    with jax.checking_leaks():
        state, (obs, _, _, truncated, params) = jax.jit(lambda key: rollout(pipeline.make_train(4), key, 1000))(
            jax.random.key(0)
        )
    assert np.isfinite(obs).all()
    assert truncated.sum(axis=0).tolist() == [1] * 4  # the limit comes from Playground's config
    assert (params["pole_mass"][0] != state.params["pole_mass"]).all()


@pytest.mark.parametrize("size", [32, 10])
def test_the_mask_never_takes_the_observations_place_under_jit(load, size):
    def first(body):
        env = load("brax", body, "jax_envs:MaskLast", size=size).make_train(1)
        return env, jax.jit(env.reset)(jax.random.key(0))

    _, state = first("actions: {mask: {from: obs.action_mask}}")
    assert (state.obs[0].tolist(), state.action_mask[0].tolist()) == (list(range(size)), [0, 1] * 5)
    env, state = first("")
    assert list(state.obs) == list(env.single_observation_space) == ["action_mask", "observations"]
    assert state.obs["observations"][0].tolist() == list(range(size))


def test_images_keep_their_dtype_and_discrete_values_become_one_hot(load):
    body = """
    observations:
      eyes: {flatten: false, history: {length: 2, axis: -1}, terms: [{name: image, from: obs.image}]}
      policy: {terms: [{name: turn, from: obs.turn}]}
    """
    obs = Rig(load("brax", body, "jax_envs:Board"), 1).step().obs
    assert_array_equal(obs["eyes"][0], np.uint8([[0, 1, 2, 10, 11, 12], [3, 4, 5, 13, 14, 15]]), strict=True)
    assert obs["policy"].tolist() == [[0, 1, 0]]


def test_evaluation_ends_after_1000_steps_although_a_wrapper_swallows_done(load):
    pipeline = load("brax", "wrappers: [{factory: 'jax_envs:Swallows'}]", ends_at=2)
    assert envspec.evaluate(pipeline, lambda obs: commands(0), 1, variants=["default"])[
        "default"
    ].episodes.lengths.tolist() == [1000]


def test_the_eval_env_of_a_pair_takes_frozen_statistics_at_reset(load):
    body = "observations: {policy: {normalize: true, terms: [{name: t, from: 'obs[0]'}]}}"
    pipeline = load("brax", body, shift=12)
    evaluation = pipeline.make_pair(num_envs=2, num_eval_envs=1)[1]
    stats = Stats({"policy": Moments.of([10], [4], 5)}, None, pipeline.layout)
    state = evaluation.step(evaluation.reset(jax.random.key(0), stats=stats), commands(0))
    assert (state.obs.tolist(), state.stats.observations["policy"].count) == ([[1.5]], 5)


def test_new_values_need_no_new_compilation_and_replace_the_spares(load):
    body = "randomize: {m: {target: body.mass, set: {uniform: [1, 2]}}}\neval: {wide: {randomize: {m: {set: {uniform: [5, 6]}}}}}"
    pipeline = load("brax", body)
    env, program = pipeline.make_train(2), program_of(pipeline)
    state = env.step(env.reset(jax.random.key(0)), commands(END, 0))  # which leaves the second lane a spare
    state = env.step(with_values(state, program.plan(program.variant("wide")).values), commands(0, END))
    assert state.params["m"][0, 0] < 2 < 5 < state.params["m"][1, 0]
    assert env._step._cache_size() == 1

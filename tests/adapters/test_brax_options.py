"""The options of Brax's trainers, and its network factories: each works, or is refused before training starts."""

from functools import partial
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from brax import envs
from brax.training import networks as brax_networks
from brax.training.acme import running_statistics, specs
from brax.training.agents.ppo import checkpoint as ppo_checkpoint
from brax.training.agents.ppo import train as ppo
from brax.training.agents.ppo.networks import make_inference_fn, make_ppo_networks
from brax.training.agents.ppo.networks_vision import make_ppo_networks_vision
from brax.training.agents.sac import checkpoint as sac_checkpoint
from brax.training.agents.sac import train as sac
from brax.training.agents.sac.networks import make_sac_networks
from helpers import cli, spec_text
from numpy.testing import assert_allclose

import envspec
from envspec import EnvspecError
from envspec.adapters import brax

pytestmark = pytest.mark.slow

FAR, KEY = "trainer_envs:Far", jax.random.PRNGKey(0)
SMALL = {"policy_hidden_layer_sizes": (8, 8), "value_hidden_layer_sizes": (8,)}
BRIEF = {"num_envs": 4, "batch_size": 4, "num_minibatches": 1, "unroll_length": 8, "num_eval_envs": 2}
RAW = np.array([[100.5, 99.5]], np.float32)


def groups(policy="policy", critic="critic", normalize="true"):
    """A spec with a 2-wide group for the policy and, unless `critic` is None, a 3-wide one."""
    lines = [f"  {policy}: {{normalize: {normalize}, terms: [{{name: o, from: obs}}]}}"]
    if critic:
        lines += [f"  {critic}: {{normalize: true, terms: [{{name: o, from: obs}}, {{name: t, from: time}}]}}"]
    return "\n".join(["episode: {length: 4}", "observations:", *lines, ""])


@pytest.fixture
def far(load):
    return lambda body="episode: {length: 4}", **kwargs: load("brax", body, FAR, **kwargs)


def untrained(training, pipeline):
    """The networks as Brax makes them, params with statistics of some raw observations, and such an observation."""
    networks = training.arguments["network_factory"](None, 2, preprocess_observations_fn=running_statistics.normalize)
    shapes = jax.tree.map(lambda name: specs.Array(pipeline.layout.group(name).shape, "f"), pipeline.layout.structure)
    seen = jax.tree.map(lambda s: 100 + np.random.default_rng(0).normal(size=(32, *s.shape)).astype("f"), shapes)
    running = running_statistics.update(running_statistics.init_state(shapes), seen)
    critic = getattr(networks, "value_network", None) or networks.q_network
    return networks, (running, networks.policy_network.init(KEY), critic.init(KEY)), seen


def assert_acts_as_in_training(policy, stats, networks, params, raw):
    def normalized(name, values):
        moments = stats.observations.get(name)
        return values if moments is None else (values - moments.mean) / np.sqrt(moments.variance)

    expected = networks.parametric_action_distribution.mode(networks.policy_network.apply(*params[:2], raw))
    assert_allclose(policy(jax.tree.map(normalized, stats.layout.structure, raw)), expected, atol=1e-4)


def input_widths(params):
    return [part["params"]["hidden_0"]["kernel"].shape[0] for part in params[1:]]


def write_stock_checkpoint(folder, training, params, module=ppo_checkpoint, size=None):
    """As Brax's trainers write theirs."""
    arguments = training.arguments
    size = size or jax.tree.map(lambda mean: specs.Array(mean.shape, jnp.dtype("float32")), params[0].mean)
    config = module.network_config(size, 2, arguments["normalize_observations"], arguments["network_factory"])
    module.save(folder, 0, params, config)
    return folder / f"{0:012d}"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """One short run of PPO that logs its training metrics, resets its env on the way, and writes Brax's checkpoints."""
    folder = tmp_path_factory.mktemp("ppo")
    (folder / "far.yaml").write_text(spec_text("brax", groups("state", "privileged_state"), FAR))
    training, log = brax.ppo(envspec.load(folder / "far.yaml"), activation=jax.nn.relu, **SMALL), {}
    with pytest.warns(UserWarning, match="without the spec's clip"):
        make_policy, params, _ = ppo.train(
            **training.arguments,
            **BRIEF,
            num_timesteps=128,
            run_evals=False,
            num_resets_per_eval=2,
            use_pmap_on_reset=False,
            log_training_metrics=True,
            progress_fn=lambda _, metrics: log.update(metrics),
            save_checkpoint_path=str(folder / "stock"),
        )
    (path,) = (folder / "stock").iterdir()
    return SimpleNamespace(training=training, params=params, policy=make_policy(params, True), log=log, path=path)


def test_braxs_own_checkpoint_loads_as_the_trained_policy(run):
    obs = {"state": RAW, "privileged_state": np.zeros((1, 3), np.float32)}
    assert_allclose(ppo_checkpoint.load_policy(run.path)(obs, KEY)[0], run.policy(obs, KEY)[0], atol=1e-5)
    assert run.training.to_policy(ppo_checkpoint.load(run.path))[1].observations["state"].count == 128


def test_braxs_own_folder_is_a_checkpoint_for_envspec_too(run, far, tmp_path):
    policy, stats = brax.load(run.path)
    moments = envspec.load_stats(run.path).observations["state"]
    raw = {"state": RAW, "privileged_state": np.zeros((1, 3), np.float32)}
    assert_allclose(policy((RAW - moments.mean) / np.sqrt(moments.variance)), run.policy(raw, KEY)[0], atol=1e-4)
    assert stats.steps == 128
    with pytest.raises(EnvspecError, match=f"name one of them, such as {run.path}"):
        envspec.load_stats(run.path.parent)
    other = brax.ppo(far(groups("state", "privileged_state", "{clip: 3}")), activation=jax.nn.relu, **SMALL)
    with pytest.raises(EnvspecError, match="normalize was"):
        ppo.train(**other.arguments, **BRIEF, num_timesteps=0, restore_checkpoint_path=str(run.path))
    result = cli("export", run.path.parents[1] / "far.yaml", "--policy", run.path, "--out", tmp_path / "policy.onnx")
    assert result.exit_code == 0, result.output


def test_a_range_of_actions_that_brax_would_never_fill_is_refused(far):
    with pytest.raises(EnvspecError, match=r"set actions\.range to \[-1, 1\]"):
        brax.ppo(far("actions: {range: [-3, 3]}"))


def test_the_training_log_has_the_envs_own_metrics_summed_over_each_episode(run):
    assert (run.log["episode/alive"], run.log["episode/length"]) == (4, 4)


@pytest.mark.parametrize("option", ["restore_params", "restore_checkpoint_path"])
def test_a_restored_run_does_not_replay_the_first_runs_episodes(run, option):
    def first_observations(**options):
        starts = []

        class Spy(envs.Wrapper):
            def reset(self, keys):
                state = self.env.reset(keys)
                jax.debug.callback(starts.append, state.obs["state"])
                return state

        arguments = run.training.arguments
        ppo.train(**arguments | {"environment": Spy(arguments["environment"])}, **BRIEF, **options, num_timesteps=0)
        jax.effects_barrier()
        return set(np.ravel(starts).tolist())

    restored = first_observations(**{option: run.params if option == "restore_params" else str(run.path)})
    assert len(restored) == 8
    assert restored.isdisjoint(first_observations())


def test_a_restored_run_warns_that_the_statistics_of_rewards_start_again(far, run):
    training = brax.ppo(far(groups("state", "privileged_state") + "rewards: {normalize: true}"), **SMALL)
    with pytest.warns(UserWarning, match="rewards.normalize"):
        ppo.train(**training.arguments, **BRIEF, num_timesteps=0, restore_params=run.params)


@pytest.mark.parametrize("body", [groups(critic=None), groups(normalize="false")], ids=["one group", "raw policy"])
def test_braxs_own_checkpoint_holds_the_networks_options(far, tmp_path, body):
    pipeline = far(body)
    training = brax.ppo(pipeline, activation="tanh", policy_network_kernel_init_fn="he_normal", **SMALL)
    networks, params, raw = untrained(training, pipeline)
    loaded = ppo_checkpoint.load_policy(write_stock_checkpoint(tmp_path, training, params))
    assert_allclose(loaded(raw, KEY)[0], make_inference_fn(networks)(params, True)(raw, KEY)[0], atol=1e-5)


def test_sacs_own_checkpoint_holds_the_options_of_a_partial(far, tmp_path):
    pipeline = far(groups(critic=None))
    training = brax.sac(pipeline, network_factory=partial(make_sac_networks, hidden_layer_sizes=(8,)))
    networks, params, raw = untrained(training, pipeline)
    loaded = sac_checkpoint.load_policy(write_stock_checkpoint(tmp_path, training, params[:2], sac_checkpoint, 2))
    expected = networks.parametric_action_distribution.mode(networks.policy_network.apply(*params[:2], raw))
    assert_allclose(loaded(raw, KEY)[0], expected, atol=1e-5)


@pytest.mark.parametrize(("normalize", "options"), [("{clip: 0.5}", {}), ("true", {"activation": jnp.sin})])
def test_what_braxs_own_checkpoint_cannot_describe_loads_only_with_our_factory(far, tmp_path, normalize, options):
    pipeline = far(groups(normalize=normalize))
    training = brax.ppo(pipeline, **SMALL, **options)
    networks, params, raw = untrained(training, pipeline)
    path = write_stock_checkpoint(tmp_path, training, params)
    with pytest.raises(TypeError, match="the_network_factory_of_training_arguments"):
        ppo_checkpoint.load_policy(path)
    loaded = ppo_checkpoint.load_policy(path, training.arguments["network_factory"])
    assert_allclose(loaded(raw, KEY)[0], make_inference_fn(networks)(params, True)(raw, KEY)[0], atol=1e-6)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"action_repeat": 2}, "episode.action_repeat"),
        ({"episode_length": 1000}, "episode.length"),
        ({"episode_length": 2}, "episode.length"),
        ({"randomization_fn": lambda model, rng: (model, None)}, "the spec's `randomize`"),
        ({"normalize_observations": True}, "set `normalize`"),
        ({"wrap_env_fn": None}, "a second time"),
    ],
)
@pytest.mark.parametrize(("setup", "trainer"), [(brax.ppo, ppo), (brax.sac, sac)], ids=["ppo", "sac"])
def test_an_option_that_would_be_ignored_is_refused(far, setup, trainer, options, words):
    with pytest.raises(EnvspecError, match=words):
        trainer.train(**setup(far()).arguments | options, num_timesteps=8, num_envs=4)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"normalize_observations": False}, "would be ignored"),
        ({"normalize_until_count": 10}, "mode='ema'"),
        ({"normalize_observations_mode": "ema", "restore_checkpoint_path": "out"}, "pass restore_params"),
    ],
)
def test_an_option_that_would_spoil_the_statistics_is_refused(far, options, words):
    with pytest.raises(EnvspecError, match=words):
        ppo.train(**brax.ppo(far(groups())).arguments | options, num_timesteps=8)


def test_sac_refuses_the_arguments_of_ppo_and_the_options_that_it_fails_on(far):
    with pytest.raises(EnvspecError, match=r"call ppo\.train"):
        sac.train(**brax.ppo(far()).arguments, num_timesteps=8)
    with pytest.raises(EnvspecError, match="wrap_env=False"):
        sac.train(**brax.sac(far()).arguments, num_timesteps=8, wrap_env=False)
    with pytest.raises(EnvspecError, match="fails on restore_checkpoint_path"):
        sac.train(**brax.sac(far()).arguments, num_timesteps=8, restore_checkpoint_path="out")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("rewards: {normalize: true}", "rewards.normalize"),
        ("randomize: {mass: {target: body.mass, scale: {uniform: [0.5, 1.5]}, per: env}}", "`per: env`"),
    ],
)
def test_resets_that_would_lose_what_outlives_an_episode_are_refused(load, body, words):
    arguments = brax.ppo(load("brax", body), **SMALL).arguments
    with pytest.raises(EnvspecError, match=f"num_resets_per_eval .* {words}"):
        ppo.train(**arguments, num_timesteps=8, num_evals=3, num_resets_per_eval=2)
    assert ppo.train(**arguments, num_timesteps=0, num_evals=3, num_resets_per_eval=0)[1][0].count.lo == 0


def test_a_factory_that_skips_the_specs_normalization_is_refused_before_training(far):
    arguments = brax.ppo(far(groups(critic=None))).arguments | {"network_factory": partial(make_ppo_networks, **SMALL)}
    with pytest.raises(EnvspecError, match=r"pass the factory and its options to brax\.ppo"):
        ppo.train(**arguments, **BRIEF, num_timesteps=32, progress_fn=lambda *_: pytest.fail("it trained"))


def test_another_factory_trains_on_raw_observations_but_its_result_needs_a_new_training(far, tmp_path):
    pipeline, factory = far(), partial(make_ppo_networks, activation=jax.nn.relu, **SMALL)
    training = brax.ppo(pipeline, **SMALL)
    with pytest.warns(UserWarning, match="will refuse its result"):
        make_policy, params, _ = ppo.train(
            **training.arguments | {"network_factory": factory}, **BRIEF, num_timesteps=32, run_evals=False
        )
    for use in (training.to_policy, partial(training.save, tmp_path / "policy.zip")):
        with pytest.raises(EnvspecError, match=r"to brax\.ppo"):
            use(params)
    policy, _ = brax.ppo(pipeline, network_factory=factory).to_policy(params)
    assert_allclose(policy(RAW - 100), make_policy(params, True)(RAW - 100, KEY)[0], atol=1e-6)


def test_a_keyword_added_to_the_factory_of_the_arguments_is_refused(far):
    factory = partial(brax.ppo(far()).arguments["network_factory"], policy_hidden_layer_sizes=(8, 8))
    with pytest.raises(EnvspecError, match="was given policy_hidden_layer_sizes"):
        factory((2,), 2, preprocess_observations_fn=running_statistics.normalize)


@pytest.mark.parametrize(
    ("policy", "keys", "widths"),
    [
        ("policy", {"policy_obs_key": "policy", "value_obs_key": "policy"}, [2, 2]),
        ("actor", {"policy_obs_key": "actor", "value_obs_key": "critic"}, [2, 3]),
        ("policy", {}, [2, 3]),
    ],
)
def test_a_partials_choice_of_groups_is_kept(far, policy, keys, widths):
    pipeline = far(groups(policy))
    training = brax.ppo(pipeline, network_factory=partial(make_ppo_networks, **SMALL, **keys))
    assert input_widths(untrained(training, pipeline)[1]) == widths


def test_a_factory_gets_only_the_users_keywords_unless_it_cannot_do_without_the_groups(far):
    pipeline, given = far(groups()), []

    def decided(*sizes, **options):
        given.append(sorted(options))
        return make_ppo_networks(*sizes, policy_obs_key="policy", value_obs_key="policy", **options)

    def undecided(*sizes, **options):
        return make_ppo_networks(*sizes, **options)

    for factory, widths in ((decided, [2, 2]), (undecided, [2, 3])):
        assert input_widths(untrained(brax.ppo(pipeline, network_factory=factory, **SMALL), pipeline)[1]) == widths
    assert given == [sorted([*SMALL, "preprocess_observations_fn"])]


def own_factory(obs_size, action_size, preprocess_observations_fn):
    """Brax's plain signature. Its policy picks its group itself, and reads Brax's statistics too."""
    stock = make_ppo_networks(obs_size, action_size, policy_obs_key="policy", value_obs_key="critic", **SMALL)

    def apply(running, params, obs):
        return stock.policy_network.apply(None, params, obs["policy"] + running.std["critic"][0])

    return stock.replace(policy_network=brax_networks.FeedForwardNetwork(stock.policy_network.init, apply))


def test_a_network_with_braxs_plain_signature_gets_the_dict_as_in_training(far):
    pipeline = far(groups())
    training = brax.ppo(pipeline, network_factory=own_factory)
    networks, params, raw = untrained(training, pipeline)
    assert_acts_as_in_training(*training.to_policy(params), networks, params, raw)


@pytest.mark.parametrize(
    ("factory", "needed"),
    [
        (partial(make_ppo_networks, activation=jax.nn.relu, **SMALL), None),
        (partial(make_ppo_networks, activation=jnp.sin, **SMALL), "a function for activation"),
        (own_factory, "own_factory"),
    ],
)
def test_a_policy_of_any_factory_is_saved_and_load_asks_for_the_code_that_it_needs(far, tmp_path, factory, needed):
    pipeline, path = far(groups()), tmp_path / "policy.zip"
    training = brax.ppo(pipeline, network_factory=factory)
    networks, params, raw = untrained(training, pipeline)
    training.save(path, params)
    assert_acts_as_in_training(*brax.load(path, pipeline, network_factory=factory), networks, params, raw)
    with pytest.raises(EnvspecError, match="pass the factory that it was trained with"):
        brax.load(path, network_factory=partial(make_ppo_networks, activation=jnp.tanh, **SMALL))
    if needed:
        with pytest.raises(EnvspecError, match=f"{needed}.* network_factory="):
            brax.load(path)
    else:
        assert_acts_as_in_training(*brax.load(path), networks, params, raw)


def test_the_weights_of_another_network_are_refused(far):
    pipeline = far()
    params = untrained(brax.ppo(pipeline, policy_hidden_layer_sizes=(4, 4, 4)), pipeline)[1]
    with pytest.raises(EnvspecError, match="its network needs"):
        brax.ppo(pipeline, policy_hidden_layer_sizes=(4,)).to_policy(params)


def test_a_vision_network_trains_on_pixels(far):
    pipeline = far(pixels=True)
    cnn = {"cnn_output_channels": (2,), "cnn_kernel_size": (2,), "cnn_stride": (1,)}
    training = brax.ppo(pipeline, network_factory=make_ppo_networks_vision, policy_obs_key="state", **cnn, **SMALL)
    make_policy, params, _ = ppo.train(
        **training.arguments, **BRIEF, num_timesteps=32, run_evals=False, vision=True, augment_pixels=True
    )
    obs = {"state": RAW - 100, "pixels/view": np.ones((1, 4, 4, 3), np.float32)}
    assert_allclose(training.to_policy(params)[0](obs), make_policy(params, True)(obs, KEY)[0], atol=1e-6)


def test_groups_that_braxs_statistics_cannot_hold_are_refused(load):
    training = brax.ppo(load("brax", env="Board"), network_factory=lambda *_, **__: make_ppo_networks(1, 1))
    with pytest.raises(EnvspecError, match=r"differ only in their last axis, and these are image \(2, 3\)"):
        ppo.train(**training.arguments, num_timesteps=8)


def test_a_metric_that_braxs_log_would_hide_gives_a_warning(far):
    with pytest.warns(UserWarning, match="has its own length"):
        brax.ppo(far('metrics: {length: {from: "obs[0]", reduce: max}}'))

"""Each private name of a library that envspec uses is still there, and still means the same."""

import re

import gymnasium
import numpy as np
import pytest
from helpers import ROOT

from envspec import EnvspecError
from envspec.compat import brax, forks, mjx, playground
from envspec.compat import gymnasium as of_gymnasium
from envspec.compat.private import private

pytestmark = pytest.mark.smoke


def test_a_name_that_has_moved_is_reported_with_the_version_and_the_fix():
    with pytest.raises(
        EnvspecError, match=rf"_gone of gymnasium, which version {gymnasium.__version__} .* constraints"
    ):
        private(gymnasium, "_gone", "gymnasium")


def test_gymnasiums_time_limit_can_be_read_and_changed():
    env = gymnasium.make("Pendulum-v1")
    assert of_gymnasium.limit_of(env) == 200
    of_gymnasium.set_limit(env, 2)
    env.reset(seed=0)
    assert [env.step([0])[3] for _ in range(2)] == [False, True]


def test_gymnasiums_statistics_key_worker_and_stacking_of_infos():
    wrapper = gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.make("CartPole-v1"), stats_key="mine")
    assert of_gymnasium.statistics_key(wrapper) == "mine"
    assert "step" in of_gymnasium.ASYNC_WORKER_CODE.co_names
    stacked = {}
    of_gymnasium.add_lane_info(gymnasium.make_vec("CartPole-v1", 2), stacked, {"x": 3}, 1)
    assert (stacked["x"].tolist(), stacked["_x"].tolist()) == ([0, 3], [False, True])


def test_an_ezpickle_keeps_its_arguments_where_it_did():
    assert of_gymnasium.pickled_arguments(gymnasium.utils.EzPickle(1, size=2)) == [(1,), {"size": 2}, 1, 2]


@pytest.mark.slow
def test_jax_shows_that_it_has_started():
    import jax

    jax.devices()
    assert forks.jax_has_started()


@pytest.mark.slow
def test_jax_tells_which_inputs_are_read_and_what_jit_wraps():
    import jax

    from envspec.compat.jax import compute_alone, function_under_jit, inputs_read

    def both(first, second):
        return first + 1, second + 1

    assert inputs_read(jax.make_jaxpr(both)(1.0, 2.0).jaxpr, [False, True]) == [False, True]
    assert function_under_jit(jax.jit(both)) is both
    assert function_under_jit(both) is None
    assert compute_alone(lambda: {"sum": both(jax.numpy.ones(3), np.arange(2))[1].sum()}) == {"sum": 3}
    assert compute_alone(lambda: sum(jax.numpy.asarray(np.arange(10)))) == 45
    assert compute_alone(lambda: None) is None


@pytest.mark.slow
def test_the_registries_configs_and_backends_of_brax_and_playground():
    from brax import envs
    from mujoco_playground import registry

    assert "hopper" in brax.registered_envs()
    assert brax.backend_of(envs.get_environment("inverted_pendulum", backend="mjx")) == "mjx"
    assert set(playground.registered_envs()) >= set(registry.ALL_ENVS)
    env = registry.load("CartpoleBalance", config_overrides={"impl": "jax"})
    assert playground.config_of(env).get("episode_length") == 1000


@pytest.mark.slow
def test_mjx_keeps_its_jacobians_and_its_choice_of_device_where_they_were():
    import mujoco.mjx._src.io

    model = mujoco.MjModel.from_xml_string(
        "<mujoco><worldbody><body><joint/><geom size='1'/></body></worldbody></mujoco>"
    )
    data = mujoco.mjx.make_data(model)
    assert [mjx.internal_array(data, name).size for name in ("ten_J", "actuator_moment")] == [0, 0]
    assert mjx.contact_forces(mujoco.mjx.put_model(model), data).shape == (0, 3)
    assert callable(mujoco.mjx._src.support.contact_force_dim)
    assert callable(mujoco.mjx._src.io._resolve_device)


def test_mujocos_profiler_is_off_for_one_call_even_if_that_fails():
    import mujoco

    from envspec.compat.mujoco import call_untimed

    model = mujoco.MjModel.from_xml_string("<mujoco/>")
    data = mujoco.MjData(model)
    timer = data.timer[mujoco.mjtTimer.mjTIMER_STEP]
    call_untimed(mujoco.mj_step, model, data, 100)
    assert (timer.number, timer.duration) == (100, 0)
    with pytest.raises(TypeError):
        call_untimed(mujoco.mj_step)
    mujoco.mj_step(model, data, 100)
    assert timer.duration > 0


def test_no_other_package_imports_a_private_module_of_a_library():
    sources = [path for path in (ROOT / "envspec").rglob("*.py") if path.parent.name != "compat"]
    pattern = re.compile(r"^\s*(from|import) (?!envspec|__future__)[\w.]*(\._|\s+import _)", re.MULTILINE)
    assert [path.name for path in sources if pattern.search(path.read_text())] == []

"""Function sources as they are written in practice: with SciPy, as objects, with state and with typing errors."""

import numpy as np
import pytest
import sensing
import yaml
from helpers import Rig, cli, only_diagnostic
from numpy.testing import assert_allclose

import envspec

ACTION = np.full((3, 2), 0.7, np.float32)
MODULE = """
import itertools
import numpy as np
from scipy.spatial.transform import Rotation

def turned(physics):
    return Rotation.from_quat(physics.xquat[:, 2], scalar_first=True).apply(physics.xpos[:, 3])

def turned_later(physics):
    return turned(physics) if physics.time.any() else physics.xpos[:, 3]

class Late:
    def __call__(self, physics):
        return physics.qvel[:, :2] if physics.time.any() else physics.qpos[:, :2]

late = Late()
method = late.__call__
calls = itertools.count()

def counting(physics):
    return np.full((len(physics), 1), next(calls))

def misspelt(physics):
    return physics.drawn("body_mas")
"""


@pytest.fixture
def spec_with(tmp_path):
    module = f"lab_{tmp_path.name}"
    (tmp_path / f"{module}.py").write_text(MODULE)

    def write(function):
        path = tmp_path / "spec.yaml"
        path.write_text(yaml.safe_dump(sensing.spec(observations=sensing.groups(x={"from": f"{module}:{function}"}))))
        return path

    return write


def _after_one_step():
    model = sensing.model().compile()
    return list(sensing.after_each_step(model, sensing.at_the_start(model), ACTION))[-1]


@pytest.mark.parametrize("function", ["turned", "turned_later"])
def test_a_function_may_use_a_library_that_takes_only_writable_arrays(spec_with, function):
    data = _after_one_step()
    seen = Rig(envspec.load(spec_with(function)), 3).step(ACTION).obs[0]
    assert_allclose(seen, data.xmat[2].reshape(3, 3) @ data.xpos[3], atol=1e-6)


@pytest.mark.parametrize("function", ["late", "method"])
def test_the_arrays_that_an_object_or_a_method_names_are_fetched(spec_with, function):
    seen = Rig(envspec.load(spec_with(function)), 3).step(ACTION).obs[0]
    assert_allclose(seen, _after_one_step().qvel[:2], atol=1e-6)


def test_a_misspelt_field_of_the_model_is_told_from_an_array_of_the_data(spec_with):
    found = only_diagnostic(lambda: envspec.load(spec_with("misspelt")))
    assert 'physics.drawn("body_mas")' in found.message
    assert "did you mean 'body_mass'" in found.hint


def test_check_suspects_a_function_that_keeps_state(spec_with):
    result = cli("check", spec_with("counting"))
    assert result.exit_code == 1
    assert "no earlier call" in " ".join(result.output.split())


def test_a_folder_in_a_package_is_not_offered_as_a_file(tmp_path):
    (tmp_path / "some_lab" / "specs").mkdir(parents=True)
    (tmp_path / "spec.yaml").write_text("extends: package://some_lab/specs")
    found = only_diagnostic(lambda: envspec.load(tmp_path / "spec.yaml"))
    assert "did you mean" not in found.hint

"""An RLlib checkpoint names few of envspec's classes, as each must stay loadable for good."""

import io
import os
import pickle

# Ray reads these when it is imported. The last keeps it from ever starting by itself in this process.
os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_AUTO_CONNECT="0")

import pytest
from bare_models import task
from rllib_runners import runner, small

from envspec.adapters import rllib

pytestmark = pytest.mark.slow

BODY = """
actions: {range: [-1, 1]}
rewards: {normalize: true}
randomize: {m: {target: body.mass, scale: {uniform: [1, 2]}}}
curriculum: {ramp: {of: m, schedule: [{step: 0, level: 0}, {step: 200, level: 1}]}}
observations: {policy: {normalize: true, terms: [{name: x, from: joint.position}]}}
"""


def test_a_runners_checkpoint_holds_the_adapters_classes_and_plain_data_and_no_plan(tmp_path):
    modules = set()

    class Noting(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add(module)
            return super().find_class(module, name)

    sampler = runner(rllib.configure(small(), task(BODY)))
    sampler.sample(num_timesteps=10)
    sampler.save_to_path(tmp_path)
    for path in tmp_path.rglob("*.pkl"):
        Noting(io.BytesIO(path.read_bytes())).load()

    own = {module for module in modules if module.startswith("envspec")}
    assert "envspec.adapters.rllib.env" in own
    assert {module for module in own if not module.startswith("envspec.adapters.rllib.")} == {"envspec.pickling"}

"""A history of images, joined along any axis, is what NumPy makes of the frames."""

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import envspec

SHAPE = (4, 5, 3)


class Noise(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 255, SHAPE, np.uint8)
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action):
        image = self.np_random.integers(256, size=SHAPE, dtype=np.uint8)
        return image, 0.0, bool(action), False, {}


def make(**history):
    group = {"flatten": False, "terms": [{"name": "screen", "from": "obs"}], **history}
    env = {"kind": "gymnasium", "factory": f"{__name__}:Noise"}
    pipeline = envspec.load({"version": 1, "name": "images", "env": env, "observations": {"policy": group}})
    return pipeline.make_train(3, autoreset_mode="same_step")


@pytest.mark.parametrize("axis", range(len(SHAPE)))
def test_the_frames_are_joined_along_the_axis_also_in_a_last_observation(axis):
    plain, stacking = make(), make(history={"length": 3, "axis": axis})
    frames = [plain.reset(seed=0)[0]] * 3
    assert_array_equal(stacking.reset(seed=0)[0], np.concatenate(frames, axis + 1))
    for _ in range(3):
        frames = [*frames[1:], plain.step([0, 0, 0])[0]]
        assert_array_equal(stacking.step([0, 0, 0])[0], np.concatenate(frames, axis + 1))

    last = plain.step([0, 0, 1])[-1]["final_obs"][2]
    expected = np.concatenate([frames[1][2], frames[2][2], last], axis)
    assert_array_equal(stacking.step([0, 0, 1])[-1]["final_obs"][2], expected)

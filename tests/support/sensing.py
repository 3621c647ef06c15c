"""A model that fills all of MuJoCo's arrays, functions that read it, and a plain loop of `mj_step` to judge them by."""

import copy

import mujoco
import numpy as np
import pytest

import envspec

BACKENDS = [
    "native",
    pytest.param("mjx", marks=pytest.mark.slow),
    pytest.param("warp", marks=[pytest.mark.slow, pytest.mark.all_envs]),
]

XML = """
<mujoco>
  <option timestep="0.004" density="1" viscosity="0.01"/>
  <size nuserdata="1"/>
  <default><geom contype="0" conaffinity="0"/><joint damping="0.02" armature="0.01"/></default>
  <worldbody>
    <geom name="floor" type="plane" size="1 1 1" conaffinity="1"/>
    <body name="marker" mocap="true" pos="0 1 0"/>
    <body name="trunk" pos="0 0 0.1">
      <freejoint/><geom size="0.1" mass="2" contype="1"/><site name="imu"/><camera name="eye"/><light/>
      <body name="arm" pos="0.2 0 0.1" gravcomp="0.5">
        <joint name="elbow" axis="0 1 0" range="-80 80" stiffness="0.3"/><geom size="0.05" pos="0.2 0 0" mass="0.3"/>
        <site name="wrist" pos="0.2 0 0.1"/>
        <body name="hand" pos="0.3 0 0">
          <joint name="wrist" axis="0 0 1" range="-70 60"/><geom size="0.04" pos="0.1 0 0" mass="0.2"/>
          <site name="tip" pos="0.1 0 0"/>
        </body>
      </body>
    </body>
  </worldbody>
  <tendon>
    <spatial name="cord"><site site="imu"/><site site="tip"/></spatial>
    <fixed name="link"><joint joint="elbow" coef="1"/><joint joint="wrist" coef="-2"/></fixed>
  </tendon>
  <equality><joint joint1="elbow" joint2="wrist" active="false"/></equality>
  <actuator>
    <position name="elbow" joint="elbow" kp="20" ctrlrange="-1 1"/>
    <general name="wrist" joint="wrist" dyntype="filter" dynprm="0.02" gainprm="0.5"/>
  </actuator>
  <sensor><gyro name="spin" site="imu"/><accelerometer name="felt" site="imu"/></sensor>
  <keyframe><key name="thrown" qpos="0 0 0.102 1 0 0 0 0.2 -0.1" qvel="0.3 0 -0.5 0 1 2 3 -2"/></keyframe>
</mujoco>
"""


def model(integrator="Euler"):
    return mujoco.MjSpec.from_string(XML.replace("<option ", f'<option integrator="{integrator}" '))


def with_a_filtered_servo():
    return mujoco.MjSpec.from_string(XML.replace('gainprm="0.5"', 'gainprm="5" biastype="affine" biasprm="0 -5 0"'))


def spec(backend="native", env=None, **sections):
    own = {"kind": "mujoco", "factory": "sensing:model", "keyframe": "thrown", "substeps": 3, "backend": backend}
    return {"version": 1, "name": "sensing", "env": own | (env or {})} | sections


def groups(**terms):
    """A group for each term."""
    return {name: {"terms": [{"name": name} | term]} for name, term in terms.items()}


def load(backend="native", **terms):
    return envspec.load(spec(backend, observations=groups(**terms)))


ACTED = ["actuator_force", "qfrc_actuator", "qfrc_smooth", "qfrc_constraint", "qacc", "qacc_smooth", "act_dot"]


def after_each_step(compiled, data, controls):
    """Take a step for each row of controls. Each result is a copy of the data, as a source is to see it."""
    for data.ctrl in controls:
        mujoco.mj_step(compiled, data)
        seen = copy.copy(data)
        mujoco.mj_forward(compiled, seen)
        for name in ACTED:
            setattr(seen, name, getattr(data, name))
        seen.sensor("felt").data = data.sensor("felt").data
        yield seen


def at_the_start(compiled):
    data = mujoco.MjData(compiled)
    mujoco.mj_resetDataKeyframe(compiled, data, 0)
    data.ctrl[0] = data.qpos[7]  # the servo holds the pose
    mujoco.mj_forward(compiled, data)
    return data


def tip_height(physics):
    return physics.xp.abs(physics.site_xpos[:, physics.model.site("tip").id, 2:])


def reach(physics):
    return physics.site_xpos[:, 2] - physics.xpos[:, 2]


def power(physics):
    return physics.qfrc_actuator[:, 6:] * physics.qvel[:, 6:]


def _every_array(physics, backend):
    from envspec.sources.data_arrays import READABLE, has_array

    names = [name for name in sorted(READABLE) if has_array(backend, name)]
    arrays = [getattr(physics, name) for name in names]
    data = mujoco.MjData(physics.model)
    assert [array.shape[1:] for array in arrays] == [np.shape(getattr(data, name)) for name in names]
    return physics.xp.concatenate(
        [array.reshape(len(array), np.prod(array.shape[1:], dtype=int)) for array in arrays], 1
    )


def every_array(physics):
    return _every_array(physics, "mujoco")


def every_array_of_mjx(physics):
    return _every_array(physics, "mjx")


def lower_limits(physics):
    return physics.drawn("jnt_range")[:, 1:, 0]


def _once_fallen(physics):
    return physics.actuator_force


def in_a_branch(physics):
    return _once_fallen(physics) if physics.time.max() > 0 else physics.qpos[:, :2]


def by_a_computed_name(physics):
    return getattr(physics, "qacc" if physics.time.max() > 0 else "qvel")


KEPT = []
_BUFFER = np.zeros((3, 9))


def keeping(physics):
    KEPT.append((physics.qpos, physics.qpos.copy()))
    _BUFFER[: len(physics)] = physics.qpos
    return _BUFFER[: len(physics)]


def changing_the_model_later(physics):
    if physics.time.max() > 0:
        physics.model.opt.timestep = 1
        physics.model.body_mass[:] = 0
    return physics.qpos


def writing_later(physics):
    if physics.time.max() > 0:
        physics.qpos[:] = 0
    return physics.qpos


def narrowing_later(physics):
    return physics.qpos[:, : 1 if physics.time.max() > 0 else 2]


def assigns_cells(physics):
    physics.qpos[:] = 0


def adds_in_place(physics):
    physics.qpos += 1


def replaces_an_array(physics):
    physics.qpos = 0


def sets_an_option(physics):
    physics.model.opt.timestep = 1
    return physics.qpos


def sets_the_masses(physics):
    physics.model.body_mass[:] = 0
    return physics.qpos


def raises(physics):
    raise KeyError("no such foot")


def takes_nothing():
    return 0


NOT_CALLABLE = 3


def flat(physics):
    return physics.qpos[:, 0]


def deep(physics):
    return physics.xpos


def transposed(physics):
    return physics.qpos[:, :3].T


def square(physics):
    return physics.qpos @ physics.qpos.T


def squeezed(physics):
    return physics.xpos[:, 1:2].squeeze()


def first_lane(physics):
    return physics.qpos[:1]


def empty(physics):
    return physics.qpos[:, :0]


def nothing(physics):
    return None


def several(physics):
    return {"a": physics.qpos}


def words(physics):
    return physics.qpos.astype(str)


def misspelt(physics):
    return physics.site_pos_x


def of_the_model(physics):
    return physics.body_mass


def never_computed(physics):
    return physics.cfrc_ext[:, 1]


def named_view(physics):
    return physics.body("arm").xpos


def with_numpy(physics):
    return np.abs(physics.qpos)


def spring(physics):
    return physics.qfrc_spring

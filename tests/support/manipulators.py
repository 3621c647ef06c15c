"""Arms with each sort of gripper, and a scripted controller that does the tasks that `init` writes for them."""

import re
from fnmatch import fnmatchcase

import mujoco
import numpy as np
import yaml
from scipy.optimize import least_squares

import envspec
from envspec.pipeline import program_of

_ARM = """
<mujoco>
  <compiler angle="radian"/>
  <default><joint range="-2.6 2.6" axis="0 1 0"/><geom type="capsule" size="0.025"/></default>
  <worldbody>
    {world}
    <body name="base" pos="0 0 {height}">
      <geom fromto="0 0 0.03 0 0 0.05"/>
      <body name="turret" pos="0 0 0.15">
        <joint name="pan" axis="0 0 1"/><geom type="sphere"/>
        <body name="upper">
          <joint name="shoulder"/><geom fromto="0 0 0 0 0 0.3"/>
          <body name="lower" pos="0 0 0.3">
            <joint name="elbow"/><geom fromto="0 0 0 0 0 0.25"/>
            <body name="cuff" pos="0 0 0.25">
              <joint name="pitch"/><geom type="sphere"/>
              <body name="hand" pos="0 0 0.07">
                <joint name="roll" axis="0 0 1"/><geom type="box" size="0.02 0.05 0.01"/>
                {fingers}
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  {rest}
</mujoco>
"""
_PAD = '<geom type="box" size="0.012 0.005 0.04" pos="0 {y} 0.05"/>'
_SLIDES = f"""
<body name="a"><joint name="a" type="slide" armature="0.1" range="0 0.04"/>{_PAD.format(y=0.005)}</body>
<body name="b"><joint name="b" type="slide" armature="0.1" range="-0.04 0"/>{_PAD.format(y=-0.005)}</body>
"""
_JAW = f"""
{_PAD.format(y=-0.005)}
<body name="a" pos="0 0.02 0">
  <joint name="a" axis="1 0 0" range="-1.6 0"/><geom fromto="0 0 0.015 0 -0.014 0.085" size="0.006"/>
</body>
"""
# A parallelogram, whose pad only a closed loop keeps upright.
_LINKAGE = """
<body name="{side}" pos="0 0 0.01" euler="0 0 {turn}">
  <body name="{side}_driver" pos="0 0.02 0">
    <joint name="{side}" axis="-1 0 0" range="0 0.8" armature="0.005"/><geom fromto="0 0 0 0 0 0.055" size="0.004"/>
    <body name="{side}_pad" pos="0 0 0.055">
      <joint name="{side}_pad" axis="1 0 0" armature="0.001"/><geom type="box" size="0.012 0.004 0.022" pos="0 -0.016 0.03"/>
    </body>
  </body>
  <body name="{side}_rod" pos="0 0.005 0">
    <joint name="{side}_rod" axis="-1 0 0" armature="0.001"/><geom fromto="0 0 0 0 0 0.055" size="0.003" contype="0" conaffinity="0"/>
  </body>
</body>
"""
_LOOPS = """
<equality>
  <connect body1="a_rod" body2="a_pad" anchor="0 0 0.055" solref="0.005 1" solimp="0.99 0.999 0.001"/>
  <connect body1="b_rod" body2="b_pad" anchor="0 0 0.055" solref="0.005 1" solimp="0.99 0.999 0.001"/>
  <joint joint1="b" joint2="a" solref="0.005 1"/>
</equality>
"""
_MIMIC = '<equality><joint joint1="b" joint2="a" polycoef="0 -1 0 0 0" solimp="0.99 0.999 0.001"/></equality>'
_SERVOS = "".join(
    f'<position name="{joint}" joint="{joint}" kp="{kp}" kv="{0.06 * kp}" inheritrange="1"/>'
    for joint, kp in {"pan": 500, "shoulder": 900, "elbow": 400, "pitch": 40, "roll": 10}.items()
)
_TENDON = f"""
<tendon><fixed name="split"><joint joint="a" coef="0.5"/><joint joint="b" coef="-0.5"/></fixed></tendon>
<actuator>
  {_SERVOS}
  <general name="grip" tendon="split" ctrlrange="0 255" biastype="affine" gainprm="0.0784" biasprm="0 -500 -20"/>
</actuator>
"""
GRIPPERS = {
    "mimic": (_SLIDES, _MIMIC),
    "two drives": (_SLIDES, ""),
    "tendon": (_SLIDES, _MIMIC + _TENDON),
    "linkage": (
        _LINKAGE.format(side="a", turn=0) + _LINKAGE.format(side="b", turn=np.pi),
        _LOOPS + f'<actuator>{_SERVOS}<motor joint="a" ctrlrange="-5 5"/></actuator>',
    ),
    "one jaw": (_JAW, ""),
    "none": ("", ""),
}


def arm(gripper, world="", height=0, more=""):
    """An arm of five joints that stands straight up."""
    fingers, rest = GRIPPERS[gripper]
    return _ARM.format(fingers=fingers, rest=rest + more, world=world, height=height)


class Script:
    """Plays a written task by inverse kinematics of its own, from the true state."""

    def __init__(self, spec, lanes=8, **overrides):
        self.written = yaml.safe_load(spec.read_text())
        truth = [{"name": "state", "from": "obs"}, {"name": "targets", "from": "signal.targets"}]
        if "commands" in self.written:
            truth.append({"name": "goal", "from": "command.goal"})
        changes = {"observations.truth": {"terms": truth}, "episode.stagger": False, "episode.length": 120}
        pipeline = envspec.load(spec, changes | overrides)
        program = program_of(pipeline)
        self.model = program.opened_env(program.training).model
        self.data = mujoco.MjData(self.model)
        mujoco.mj_resetDataKeyframe(
            self.model, self.data, self.model.key(self.written["env"].get("keyframe", "home")).id
        )
        mujoco.mj_forward(self.model, self.data)
        self.env = pipeline.make_train(lanes, threads=1)
        self.tip = self.data.site(self.written["signals"]["tip"]["select"])

        # The arm's joints are those that carry the tip, and its actuators come first.
        self.joints = []
        body = self.model.site_bodyid[self.tip.id]
        while body:
            self.joints[:0] = np.flatnonzero(self.model.jnt_bodyid == body)
            body = self.model.body_parentid[body]
        scales = self.written["actions"]["scale"]
        names = [self.model.actuator(index).name for index in range(self.env.single_action_space.shape[0])]
        self.scale = np.array([next(scales[key] for key in scales if fnmatchcase(name, key)) for name in names])

    def reach(self):
        """The success of each lane."""
        truth = self._reset()
        poses = np.array([self._solve(row, row[-3:]) for row in truth])
        for _ in range(120):
            # Adding the error to the target makes up for the sag.
            wanted = self._targets(truth) + 0.3 * (poses - truth[:, self.model.jnt_qposadr[self.joints]])
            truth, info = self._step_to(truth, wanted)
        return info["metrics"]["success"]

    def lift(self):
        """The success of each lane."""
        truth = self._reset()
        cube = self.model.body(self.written["signals"]["cube"]["select"]).jntadr.item()
        cube = self.model.jnt_qposadr[cube]
        lift = float(re.search(r"height > ([\d.]+)", self.written["signals"]["steps_held"])[1])
        opened = self._targets(truth)[:, len(self.joints) :]
        shut = np.zeros_like(opened)  # as all the grippers here are

        cubes = truth[:, cube : cube + 7].copy()
        stages = [(0.8, opened, 35), (0.35, opened, 10), (0, opened, 15), (0, shut, 15), (1.3, shut, 45)]
        for up, fingers, steps in stages:
            places = cubes[:, :3] + [0, 0, up * lift + 0.003]
            poses = np.array([self._solve(*each) for each in zip(truth, places, cubes[:, 3:], strict=True)])
            for _ in range(steps):
                wanted = self._targets(truth)[:, : len(self.joints)]
                wanted = wanted + 0.3 * (poses - truth[:, self.model.jnt_qposadr[self.joints]])
                truth, info = self._step_to(truth, wanted, fingers)
        return info["metrics"]["success"]

    def _reset(self):
        return self.env.reset(seed=0)[0]["truth"]

    def _targets(self, truth):
        return truth[:, self.model.nq + self.model.nv :][:, : len(self.scale)]

    def _step_to(self, truth, wanted, fingers=None):
        count = len(self.joints)
        action = (wanted - self._targets(truth)[:, :count]) / self.scale[:count]
        action /= np.maximum(1, np.abs(action).max(axis=1, keepdims=True))
        if fingers is not None:
            action = np.c_[action, np.clip((fingers - self._targets(truth)[:, count:]) / self.scale[count:], -1, 1)]
        obs, *_, info = self.env.step(action)
        return obs["truth"], info

    def _solve(self, row, place, cube_turn=None):
        """With a cube's orientation, the hand also points down, with its jaws parallel to two of the faces."""
        cells = self.model.jnt_qposadr[self.joints]
        signals = self.written["signals"]

        def error(pose):
            self.data.qpos[cells] = pose
            mujoco.mj_kinematics(self.model, self.data)
            errors = [*(self.tip.xpos - place), *(1e-3 * (pose - row[cells]))]
            if cube_turn is None:
                return errors
            hand = self.data.body(signals["hand_turn"]["select"]).xmat.reshape(3, 3)
            across = hand @ _vector_in(signals["across"])
            yaw = np.arctan2(across[1], across[0]) - 2 * np.arctan2(cube_turn[3], cube_turn[0])
            tilt = (hand @ _vector_in(signals["pointing"]))[:2] if "pointing" in signals else []
            return [*errors, *np.multiply(0.1, tilt), 0.05 * ((yaw + np.pi / 4) % (np.pi / 2) - np.pi / 4)]

        limits = np.where(self.model.jnt_limited[self.joints, None], self.model.jnt_range[self.joints], [-9, 9]).T
        return least_squares(error, np.clip(row[cells], *limits), bounds=limits, max_nfev=20).x


def _vector_in(expression):
    return yaml.safe_load(re.search(r"\[.*\]", expression)[0])

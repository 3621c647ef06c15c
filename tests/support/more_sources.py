"""Sources of every form that the table allows. Import this before the rest of envspec, in a process of its own."""

import mujoco
import numpy as np

from envspec.sources.table import SOURCES, SourceType
from envspec.spec.fields import Model, doc


class Against(Model):
    """The key of `trial.aloft`."""

    other: str | None = doc("The geom that is touched.")


SOURCES["trial.speed"] = SourceType("tendon", "ten_velocity", "an array")
SOURCES["trial.span"] = SourceType("jnt", lambda physics: physics.xp.diff(physics.drawn("jnt_range")), "computed")
SOURCES["trial.image"] = SourceType("cam", "more_sources:Image", "keeps its shape and its dtype")
SOURCES["trial.aloft"] = SourceType(
    ("geom", "body"), "more_sources:Aloft", "remembers", keys=Against, edit="more_sources:add_sensor"
)

from envspec.sources.base import ElementSource, Remembering  # noqa: E402


class Image(ElementSource):
    def read(self, physics):
        heights = 1000 * physics.cam_xpos[:, self.chosen[0], 2]
        return physics.xp.broadcast_to(heights[:, None, None, None], (len(physics), 4, 6, 3)).astype(np.uint8)


def add_sensor(scene, keys):
    sides = {"objname": keys.select[0], "objtype": mujoco.mjtObj.mjOBJ_BODY}
    sides |= {"refname": keys.other, "reftype": mujoco.mjtObj.mjOBJ_GEOM}
    scene.spec.add_sensor(name="touching", type=mujoco.mjtSensor.mjSENS_CONTACT, intprm=[1, 0, 1], **sides)


class Aloft(ElementSource, Remembering):
    def read(self, physics):
        return physics.sensordata[:, physics.model.sensor("touching").adr]

    def first(self, xp, reading):
        return xp.zeros_like(reading)

    def advance(self, xp, before, reading):
        return xp.where(reading > 0, 0, before + self.model.opt.timestep)

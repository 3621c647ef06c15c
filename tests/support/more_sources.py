"""Sources of the simpler forms of a row. Import this before the rest of envspec, in a process of its own."""

import numpy as np

from envspec.sources.table import SOURCES, SourceType

SOURCES["trial.speed"] = SourceType("tendon", "ten_velocity", "an array")
SOURCES["trial.span"] = SourceType("jnt", lambda physics: physics.xp.diff(physics.drawn("jnt_range")), "computed")
SOURCES["trial.image"] = SourceType("cam", "more_sources:Image", "keeps its shape and its dtype")

from envspec.sources.base import ElementSource  # noqa: E402


class Image(ElementSource):
    def read(self, physics):
        heights = 1000 * physics.cam_xpos[:, self.chosen[0], 2]
        return physics.xp.broadcast_to(heights[:, None, None, None], (len(physics), 4, 6, 3)).astype(np.uint8)

"""Turns the pictures of one episode into a video, in memory."""

import io
import math
from collections.abc import Mapping
from contextlib import closing
from fractions import Fraction
from typing import Any, NamedTuple

import av
import imageio.v3 as imageio
import mujoco
import numpy as np

from envspec.errors import EnvspecError, listing
from envspec.evaluation.playing import shown_period
from envspec.physics.ghosts import Ghost
from envspec.physics.rendering import Dots, Pose, Scene
from envspec.physics.sketching import draws_on_cpu
from envspec.stopping import raise_if_stopped

_CODECS = {
    ".mp4": ("libx264", {"preset": "veryfast", "crf": "23"}),
    ".webm": ("libvpx-vp9", {"deadline": "realtime", "cpu-used": "8", "crf": "36", "b": "0"}),
}
SUFFIXES = (*_CODECS, ".gif")
_MOST_FRAMES_A_SECOND = 25
_FEWEST_FRAMES_A_SECOND = 10


class Pace(NamedTuple):
    """The policy steps from one frame to the next, the frames in a second, and how many times real time that is."""

    stride: int
    rate: Fraction
    speed: float

    @classmethod
    def of(cls, period_us: int | None, least_stride: int = 1) -> "Pace":
        """Keep to real time, unless that would leave too few frames in a second."""
        period = shown_period(period_us)
        smooth = math.ceil(round(1 / (_MOST_FRAMES_A_SECOND * period), 6))
        stride = max(smooth, least_stride)
        rate = max(1 / (stride * period), min(_FEWEST_FRAMES_A_SECOND, 1 / (smooth * period)))
        return cls(stride, Fraction(rate).limit_denominator(1000), rate * stride * period)


def require_video_format(suffix: str) -> None:
    """Refuse the ending of a video's name, with its dot, if envspec cannot write that format."""
    if suffix not in SUFFIXES:
        raise EnvspecError(f"cannot write a video as {suffix or 'a file without a suffix'}; use {listing(SUFFIXES)}")


class Film:
    """Encodes frames as they come, so that a long episode needs little memory.

    `suffix` is one of `SUFFIXES`. `width` is in pixels, and an env's own image is never enlarged to it.
    """

    def __init__(self, suffix: str, pace: Pace, width: int) -> None:
        self.pace = pace
        self._suffix = suffix
        self._width = width
        self._file = io.BytesIO()
        self._poses: list[tuple[mujoco.MjModel, Mapping[str, np.ndarray], Pose, list[Ghost], Dots]] = []
        self._stream: Any = None
        self._stills: list[np.ndarray] = []

    def add_pose(
        self, model: mujoco.MjModel, fields: Mapping[str, np.ndarray], pose: Pose, ghosts: list[Ghost], dots: Dots
    ) -> None:
        """Note a frame of the nominal model with an episode's drawn fields. A pose with a NaN is left out."""
        if all(np.isfinite(values).all() for values in pose.values()):
            self._poses.append((model, fields, pose, ghosts, dots))

    def draw_poses(self) -> None:
        """Render the frames that `add_pose` has noted, if there are any."""
        if not self._poses:
            return
        model = self._poses[0][0]
        with closing(Scene(model, self._width * 3 // 4, self._width, camera=None, is_sketch=draws_on_cpu())) as scene:
            for _, fields, pose, ghosts, dots in self._poses:
                raise_if_stopped()
                self.add_image(scene.draw(fields, pose, ghosts, dots))
        self._poses = []

    def add_image(self, image: np.ndarray) -> None:
        """Add a frame of RGB values from 0 to 255, of shape (height, width, 3)."""
        if self._suffix not in _CODECS:
            self._stills.append(np.array(image, np.uint8))
            return
        if self._stream is None:
            codec, options = _CODECS[self._suffix]
            self._container = av.open(self._file, "w", format=self._suffix[1:])
            self._stream = self._container.add_stream(codec, self.pace.rate, options)
            shrink = min(1, self._width / image.shape[1])
            self._stream.height, self._stream.width = (2 * math.ceil(size * shrink / 2) for size in image.shape[:2])
            self._stream.pix_fmt = "yuv420p"  # which every player has, and which needs even sizes
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image, np.uint8), format="rgb24")
        self._container.mux(self._stream.encode(frame))

    def finish(self) -> bytes:
        """End the video, and return its file."""
        if self._stills:
            imageio.imwrite(self._file, self._stills, extension=".gif", duration=float(1000 / self.pace.rate), loop=0)
        elif self._stream is None:
            raise EnvspecError("the episode has no finite state to show; find what diverges in its reset")
        else:
            self._container.mux(self._stream.encode())
            self._container.close()
        return self._file.getvalue()

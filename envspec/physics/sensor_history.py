"""Has moved to `timing`."""

from envspec.physics.timing import TIMING, fill_sensor_history, sample_cells

__all__ = ["TIMING", "fill_sensor_history", "sample_cells"]

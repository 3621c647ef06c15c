"""The `grid` of `terrain.height`."""

from typing import Annotated, Self

from pydantic import model_validator

from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.fields import Model, Positive, doc, interval, number

MOST_POINTS = 10_000
_Ends = Annotated[tuple[float, float], interval(number)]


class Grid(Model):
    """Points around an element, turned by its yaw alone. x varies slowest, and both ends are included."""

    x: _Ends = doc("From behind to ahead, in metres. The two ends may be equal.", ...)
    y: _Ends = doc("From its right to its left.", ...)
    step: Positive = doc("The metres between two points.", ...)

    @property
    def counts(self) -> list[int]:
        """How many points there are along x, and how many along y."""
        return [round((high - low) / self.step) + 1 for low, high in (self.x, self.y)]

    @model_validator(mode="after")
    def _fits(self) -> Self:
        steps = {key: (high - low) / self.step for key, (low, high) in (("x", self.x), ("y", self.y))}
        points = (steps["x"] + 1) * (steps["y"] + 1)
        if points > MOST_POINTS + 0.5:
            message = f"the grid has {points:,.0f} points, and the limit is {MOST_POINTS:,}"
            raise Mistake(Code.LIMIT, message, "use a larger `step`, or a smaller range", ("step",))
        for key, count in steps.items():
            if abs(count - round(count)) > 1e-3:
                low, high = getattr(self, key)
                message = f"steps of {self.step:g} from {low:g} do not end at {high:g}"
                raise Mistake(Code.BAD_VALUE, message, f"end at {low + round(count) * self.step:.6g}", (key,))
        return self


class GridKeys(Model):
    """The keys of `terrain.height`."""

    grid: Grid | None = doc("For `terrain.height`: read at these points around each element, and not under it.")

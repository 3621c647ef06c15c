"""Finds by inverse kinematics a good pose for an arm, and a box around a point of which it reaches every part."""

from collections.abc import Callable, Iterator
from itertools import product
from operator import itemgetter

import mujoco
import numpy as np

from envspec.physics.elements import HINGE, subtrees
from envspec.physics.geom_flags import can_collide
from envspec.starter.arm import Arm, Tip
from envspec.starter.outlines import outline

_DOWN = np.array([0, 0, -1.0])
_SPARE = 0.02  # of a joint's range, which is left free at each end
_MISS = 0.002  # of the arm's reach, by which a point may be missed
_TILT = 0.15  # radians, by which a hand that should point down may miss that
_TILT_WEIGHT = 0.1  # of a radian, against a miss by the whole reach
_ITERATIONS = 40
_SEEDS = 5
_DISTANCES = (0.55, 0.45, 0.35, 0.7)  # from the base to where the arm works, as shares of its reach, the best first
_SIDES = ((1, 0), (0, 1), (0, -1), (-1, 0))


class Workspace:
    """Where an arm can put its tip without touching anything. A `pose` here is that of the arm's joints alone.

    Attributes:
        base: The place of the first joint.
        reach: The tip's greatest distance from the vertical through the base.
    """

    def __init__(self, model: mujoco.MjModel, qpos: np.ndarray, arm: Arm, tip: Tip) -> None:
        self._model = model
        self._data = mujoco.MjData(model)
        self._data.qpos = qpos
        self._arm = arm
        self._tip = tip
        self._is_moving = subtrees(model)[model.jnt_bodyid[arm.joints[0]], model.geom_bodyid] > 0

        limits = np.where(model.jnt_limited[arm.joints, None], model.jnt_range[arm.joints], [-np.pi, np.pi])
        spare = _SPARE * np.diff(limits).ravel()
        self._low = limits[:, 0] + spare
        self._high = limits[:, 1] - spare
        self._middle = limits.mean(axis=1)
        self._spans = np.minimum(self._high - self._low, 2 * np.pi)
        self._samples = self._middle + self._spans * np.random.default_rng(0).uniform(-0.5, 0.5, (500, len(limits)))

        self._cloud = np.array([self.tip_in(pose) for pose in self._samples])
        self.base = self._data.xanchor[arm.joints[0]].copy()
        self.reach = float(np.linalg.norm((self._cloud - self.base)[:, :2], axis=1).max())
        self._units = np.where(model.jnt_type[arm.joints] == HINGE, 1, self.reach)  # a radian's worth of each joint

    def tip_in(self, pose: np.ndarray) -> np.ndarray:
        """Put the arm in a pose, and return its tip's place."""
        self._data.qpos[self._model.jnt_qposadr[self._arm.joints]] = pose
        mujoco.mj_kinematics(self._model, self._data)
        return self._data.xpos[self._arm.hand] + self._turn @ self._tip.position

    def whole(self, pose: np.ndarray) -> np.ndarray:
        """The model's qpos, with the arm in a pose."""
        self.tip_in(pose)
        return self._data.qpos.copy()

    def places(self) -> Iterator[np.ndarray]:
        """Points around the base at which the arm might work, at a height that suits it."""
        for distance, side in product(_DISTANCES, _SIDES):
            x, y = self.base[:2] + distance * self.reach * np.array(side)
            yield np.array([x, y, min(np.median(self._cloud[:, 2]), self.base[2] + 0.2 * self.reach)])

    def surface_at(self, place: np.ndarray) -> float:
        """The height of the floor or the table that is under a place. What is above the arm's base is neither."""
        model = self._model
        is_fixed = can_collide(model) & (model.body_weldid[model.geom_bodyid] == 0)
        is_fixed &= model.body_rootid[model.geom_bodyid] != model.body_rootid[self._arm.hand]
        is_plane = model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE.value
        heights = list(self._data.geom_xpos[is_fixed & is_plane & (self._data.geom_xmat[:, 8] > 0.99), 2])
        for geom in np.flatnonzero(is_fixed & ~is_plane).tolist():
            points = outline(model, self._data, [geom])
            if (points.min(axis=0) < place)[:2].all() and (place < points.max(axis=0))[:2].all():
                heights.append(points[:, 2].max())
        return max((height for height in heights if height < self.base[2] + 0.25 * self.reach), default=-np.inf)

    def poses_near(self, places: list[np.ndarray]) -> list[np.ndarray]:
        """For each place a pose that touches nothing, with the tip as near and the hand as far down as they get.

        The best come first: near to an early place, far from the joints' limits, and with the elbow up.
        """
        found = []
        for rank, place in enumerate(places):
            nearest = np.linalg.norm(self._cloud - place, axis=1).argsort()[: _SEEDS - 1]
            poses = [
                self._solve(seed, place, down=True, relax=True) for seed in [self._middle, *self._samples[nearest]]
            ]
            costs = [(self._awkwardness(pose, place) + 0.02 * rank, pose) for pose in poses if self.is_clear(pose)]
            found += sorted(costs, key=itemgetter(0))[:1]
        return [pose for _, pose in sorted(found, key=itemgetter(0))]

    def pose_at(self, start: np.ndarray, place: np.ndarray, down: bool) -> np.ndarray | None:
        """The pose near `start` with the tip at a place, and the hand pointing down if asked. None if it has none."""
        pose = self._solve(start, place, down)
        error = self._error(pose, place, down)
        is_there = np.linalg.norm(error[:3]) < _MISS and np.linalg.norm(error[3:]) < _TILT * _TILT_WEIGHT
        return pose if is_there and self.is_clear(pose) else None

    def is_clear(self, pose: np.ndarray) -> bool:
        """Say whether the arm touches nothing in a pose. The parts of its hand may touch each other."""
        self.tip_in(pose)
        mujoco.mj_collision(self._model, self._data)
        pairs = self._data.contact.geom[self._data.contact.dist < 0]
        in_hand = subtrees(self._model)[self._arm.hand, self._model.geom_bodyid[pairs]].all(axis=1)
        return not (self._is_moving[pairs].any(axis=1) & ~in_hand).any()

    @property
    def _turn(self) -> np.ndarray:
        return self._data.xmat[self._arm.hand].reshape(3, 3)

    def _awkwardness(self, pose: np.ndarray, place: np.ndarray) -> float:
        miss = np.linalg.norm(self._error(pose, place, down=True))
        strain = np.sum(((pose - self._middle) / self._spans) ** 2)
        height = self._data.xanchor[self._arm.joints, 2].mean() / self.reach
        return 15 * miss + 2 * strain - height

    def _error(self, pose: np.ndarray, place: np.ndarray, down: bool) -> np.ndarray:
        miss = (place - self.tip_in(pose)) / self.reach
        return np.concatenate([miss, _TILT_WEIGHT * down * (_DOWN - self._turn @ self._tip.pointing)])

    def _solve(self, pose: np.ndarray, place: np.ndarray, down: bool, relax: bool = False) -> np.ndarray:
        """Damped least squares. With `relax`, the first steps also pull the joints to the middles of their ranges."""
        moving = np.zeros((3, self._model.nv))
        turning = np.zeros((3, self._model.nv))
        for iteration in range(_ITERATIONS):
            error = self._error(pose, place, down)
            pull = 0.001 * (relax and iteration < _ITERATIONS / 2)
            if not pull and np.linalg.norm(error) < _MISS / 4:
                break
            mujoco.mj_comPos(self._model, self._data)
            mujoco.mj_jac(self._model, self._data, moving, turning, place - error[:3] * self.reach, self._arm.hand)
            tilting = np.cross(turning, self._turn @ self._tip.pointing, axis=0)
            slopes = np.vstack([moving / self.reach, _TILT_WEIGHT * down * tilting])
            slopes = slopes[:, self._model.jnt_dofadr[self._arm.joints]] * self._units
            wish = slopes.T @ error + pull * (self._middle - pose) / self._units
            step = np.linalg.solve(slopes.T @ slopes + (0.001 + pull) * np.eye(len(pose)), wish)
            step /= max(1, 2 * np.abs(step).max())
            pose = np.clip(pose + step * self._units, self._low, self._high)
        return pose


def largest_box(holds_at: Callable[[np.ndarray], bool], most: np.ndarray) -> np.ndarray:
    """Find offsets from `-most` to `most`, as (2, 3), between which a test holds on a whole grid. They may be zeros."""
    shares = 0.8 ** np.arange(9)
    box = np.zeros((2, 3))
    for (end, sign), axis in product(enumerate((-1, 1)), np.flatnonzero(most)):
        offsets = sign * np.outer(shares, most * np.eye(3)[axis])
        box[end, axis] = next((offset[axis] for offset in offsets if holds_at(offset)), 0)
    for share in shares:
        lines = [np.unique(np.linspace(low, high, 4)) for low, high in share * box.T]
        if all(holds_at(np.array(offset)) for offset in product(*lines)):
            return share * box
    return 0 * box

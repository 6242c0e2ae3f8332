"""Ellipsoids before a wall, with their true boxes: sequences for the tracker that need no network."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.spatial.transform import Rotation

from rgbd_perception.frame import Camera, RgbdFrame
from rgbd_perception.networks.outputs import MATURITY_CUTS
from rgbd_perception.results import FRUIT_STATES, Tomatoes
from rgbd_perception.settings import PipelineSettings
from rgbd_perception.targets.find import find_targets
from rgbd_perception.targets.track import Tracker

CAMERA = Camera(480, 270, 270, 270, 239.5, 134.5)
WALL_M = 1.7
RIPE, TURNING, GREEN = 0.9, 0.5, 0.1
_NOISE = np.random.default_rng(0).standard_normal((400, 1000), np.float32)


@dataclass(frozen=True)
class Thing:
    """A fruit or, without a ripeness, an obstacle. The world is the optical frame of a camera at `at()`."""

    centre: tuple
    size: float | tuple = 0.06
    ripeness: float | None = RIPE
    rotation: np.ndarray = field(default_factory=lambda: np.eye(3))


def leaf(centre, size=(0.16, 0.16, 0.002)):
    return Thing(centre, size, None)


def at(x=0.0, y=0.0, z=0.0, turn=(0, 0, 0)):
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_rotvec(turn).as_matrix(), (x, y, z)
    return pose


def row(seed=0, start=-0.45, end=0.45, spacing=0.09, size=0.06):
    rng = np.random.default_rng(seed)
    return [
        Thing((x, rng.uniform(-0.25, 0.25), rng.uniform(0.65, 0.85)), size * rng.uniform(0.85, 1.15))
        for x in np.arange(start, end, spacing)
    ]


def render(things, pose=None, camera=CAMERA, nearest_m=0.0, noise_m=0.001, seed=0):
    """A frame, the visible fruit's boxes, and their indices in `things`."""
    to_optical = np.linalg.inv(at() if pose is None else pose)
    shape = camera.height, camera.width
    depth_m, owner, areas = np.full(shape, WALL_M, np.float32), np.full(shape, -1, np.int16), {}
    windows = {}
    for index, thing in enumerate(things):
        centre, radii = (to_optical @ (*thing.centre, 1))[:3], np.ones(3) * thing.size / 2
        if centre[2] < 0.04:
            continue
        middle = centre[:2] / centre[2] * camera.fx + (camera.cx, camera.cy)
        half = min(2 * camera.fx * radii.max() * np.linalg.norm(centre) / centre[2] ** 2, 400) + 8 * camera.distorts
        (x1, y1), (x2, y2) = (np.clip(middle + way * half, 0, shape[::-1]).astype(int) for way in (-1, 1))
        if x1 == x2 or y1 == y2:
            continue
        to_ball = to_optical[:3, :3] @ thing.rotation / radii
        rays, centre = camera.rays(np.mgrid[x1:x2, y1:y2].T.astype(np.float32)) @ to_ball, centre @ to_ball
        a, b = np.einsum("...i,...i", rays, rays), rays @ centre
        root = b**2 - a * (centre @ centre - 1)
        z, window = (b - np.sqrt(root.clip(0))) / a, np.s_[y1:y2, x1:x2]
        shows = (root > 0) & (z < depth_m[window])
        depth_m[window][shows], owner[window][shows], areas[index] = z[shows], index, (root > 0).sum()
        windows[index] = window

    color, boxes, hidden, shown = np.zeros((*shape, 3), np.uint8), [], [], []
    color[..., 1] = 120
    for index, window in windows.items():
        rows, columns = np.nonzero(owner[window] == index)
        if things[index].ripeness is not None and len(rows) > max(0.3 * areas[index], 12):
            rows, columns = rows + window[0].start, columns + window[1].start
            color[rows, columns, 0] = 240 * things[index].ripeness
            box = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
            cut = min(box) == 0 or box[2] == camera.width or box[3] == camera.height
            boxes.append(box), hidden.append(cut or len(rows) < 0.8 * areas[index]), shown.append(index)
    top, left = seed * 7 % 40, seed * 13 % 200
    depth_m = (depth_m + noise_m * _NOISE[top : top + shape[0], left : left + shape[1]]) * (depth_m > nearest_m)
    return RgbdFrame(color, depth_m, camera), detections(boxes, [things[i].ripeness for i in shown], hidden), shown


def detections(boxes, ripeness=RIPE, hidden=False):
    ripeness = np.full(len(boxes), ripeness, float)
    maturities = 0.01 + 0.97 * np.eye(3)[np.digitize(ripeness, MATURITY_CUTS)]
    occluded = np.full(len(boxes), np.where(hidden, 0.9, 0.05))
    return Tomatoes(np.reshape(boxes, (-1, 4)) * 1.0, np.full(len(boxes), 0.9), maturities, occluded, ripeness=ripeness)


class Robot:
    """A camera that moves among things, and the tracker that it feeds."""

    def __init__(self, rate_hz=30, nearest_m=0.0, tracker=None, **settings):
        self.tracker, self.settings = tracker or Tracker(), PipelineSettings(**settings)
        self.rate_hz, self.nearest_m, self.frames = rate_hz, nearest_m, 0
        self.farthest_m = np.inf
        self.ids = {}
        """Every id that each thing has had while located, by its index."""

    def look(self, things, pose=None, tf=None, frames=1, depth_scale=1, boxes=None):
        """The last frame's result. With a fixed frame, TF is `tf`, or else the truth."""
        pose = at() if pose is None else pose
        for _ in range(frames):
            self.frames += 1
            frame, found, self.shown = render(things, pose, nearest_m=self.nearest_m, seed=self.frames)
            self.frame = replace(
                frame,
                depth_m=frame.depth_m * (frame.depth_m < self.farthest_m) * depth_scale,
                stamp_ns=round(self.frames * 1e9 / self.rate_hz),
                pose=(pose if tf is None else tf) if self.settings.fixed_frame else None,
            )
            result = find_targets(found if boxes is None else boxes, self.frame, self.tracker, self.settings)
            if boxes is None and len(result.tomatoes) == len(self.shown):
                for index, name, located in zip(self.shown, result.tomatoes.ids, result.tomatoes.located, strict=True):
                    self.ids.setdefault(index, set()).update([str(name)] * int(located))
        return result

    def id_of(self, index):
        (name,) = self.ids[index]
        return name

    @property
    def states(self):
        fruit_map = self.tracker.fruit_map()
        return dict(zip(fruit_map.ids.tolist(), (FRUIT_STATES[state] for state in fruit_map.states), strict=True))


def worst_error_m(targets, things):
    centres = np.array([thing.centre for thing in things])
    return max((np.linalg.norm(centres - position, axis=1).min() for position in targets.positions_m), default=0)

"""Times locating, tracking, the map and grasps on a wall of fruit, given their true boxes.

The last line repeats the first after a drive along 50,000 other fruit.
"""

import time

import cv2
import numpy as np

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.results import Tomatoes
from rgbd_perception.settings import PipelineSettings
from rgbd_perception.simulator.renderer import Renderer
from rgbd_perception.simulator.scene import Fruit, Light, Scene
from rgbd_perception.simulator.sensor import KINECT_V2, sense_depth
from rgbd_perception.simulator.shapes import Surfaces, sheet, unit_sphere
from rgbd_perception.targets.find import find_targets
from rgbd_perception.targets.track import Tracker

CAMERA = KINECT_V2.resized(960, 540)
SETTINGS = PipelineSettings(fixed_frame="odom", reach=2)
DIAMETER_M, FRUIT_A_METRE = 0.056, 100

Views = list[tuple[RgbdFrame, Tomatoes]]


def shifted(x_m: float) -> np.ndarray:
    pose = np.eye(4)
    pose[0, 3] = x_m
    return pose


def views_of(columns: int, rows: int, ripe_share: float) -> Views:
    rng, count = np.random.default_rng(0), columns * rows
    x, y = np.meshgrid(np.linspace(-0.7, 0.6, columns), np.linspace(-0.45, 0.45, rows))
    centres = np.column_stack([x.ravel(), y.ravel(), rng.normal(1.2, 0.02, count)])
    skin = Surfaces(centres[:, None, None] + DIAMETER_M / 2 * unit_sphere(15, 25), np.array([0.8, 0.15, 0.1]))
    ripeness = (rng.permutation(count) < ripe_share * count).astype(float)
    fruit = Fruit(skin, centres, np.full(count, DIAMETER_M), ripeness, np.tile([0.0, -1, 0], (count, 1)))
    hedge = Surfaces(sheet((-3, -2, 1.5), (6, 0, 0), (0, 4, 0)), np.array([0.2, 0.4, 0.2]))
    renderer = Renderer(Scene([hedge], Light.random(rng), np.eye(4), fruit))
    views = []
    for step in range(5):
        view = renderer.render(CAMERA, shifted(0.007 * step))
        frame = RgbdFrame(view.color, sense_depth(rng, view.depth_m, CAMERA), CAMERA, pose=shifted(0.007 * step))
        views.append((frame, view.tomatoes.without_positions(np.arange(len(view.tomatoes)))))
    return views + views[::-1]


def drive_past(count: int) -> Tracker:
    """A tracker that has mapped so many fruit, in a row that ends beside the wall."""
    rng, tracker, blank = np.random.default_rng(0), Tracker(), np.zeros((CAMERA.height, CAMERA.width, 3), np.uint8)
    for metre in range(-count // FRUIT_A_METRE - 1, -1):
        centres = rng.uniform((-0.5, -0.5, 1.1), (0.5, 0.5, 1.5), (FRUIT_A_METRE, 3))
        pixels = (centres @ CAMERA.matrix.T)[:, :2] / centres[:, 2:]
        ones = np.ones(len(centres))
        fruit = Tomatoes(
            np.hstack([pixels - 10, pixels + 10]),
            ones,
            np.outer(ones, (0, 0, 1)),
            0 * ones,
            positions_m=centres,
            covariances_m2=np.tile(1e-6 * np.eye(3), (len(centres), 1, 1)),
            diameters_m=DIAMETER_M / 2 * ones,
        )
        tracker.reset()
        for _ in range(3):
            tracker.update(fruit, RgbdFrame(blank, camera=CAMERA, pose=shifted(metre)), SETTINGS)
    return tracker


def measure(views: Views, tracker: Tracker) -> None:
    times_ms = []
    for frame, boxes in 30 * views:
        start = time.thread_time()
        result = find_targets(boxes, frame, tracker, SETTINGS)
        times_ms.append(1000 * (time.thread_time() - start))
    median, worst = np.percentile(times_ms, (50, 95))
    print(
        f"{len(boxes)} fruit, {len(result.grasps or ())} grasps, {len(tracker.fruit_map())} on the map: "
        f"median {median:.2f} ms of CPU, 95% within {worst:.2f} ms"
    )


if __name__ == "__main__":
    cv2.setNumThreads(1)  # As the pipeline does.
    all_ripe = views_of(6, 5, 1)
    measure(all_ripe, Tracker())
    measure(views_of(6, 5, 0.25), Tracker())
    measure(views_of(20, 15, 0.25), Tracker())
    measure(all_ripe, drive_past(50_000))

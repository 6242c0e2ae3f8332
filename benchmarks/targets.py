"""Times locating and tracking on a wall of 30 and of 300 fruit, given their true boxes."""

import time

import numpy as np

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.results import Tomatoes
from rgbd_perception.simulator.renderer import Renderer
from rgbd_perception.simulator.scene import Fruit, Light, Scene
from rgbd_perception.simulator.sensor import KINECT_V2, sense_depth
from rgbd_perception.simulator.shapes import Surfaces, unit_sphere
from rgbd_perception.targets.locate import locate
from rgbd_perception.targets.track import Tracker


def views_of(columns: int, rows: int) -> list[tuple[RgbdFrame, Tomatoes]]:
    rng, camera, count = np.random.default_rng(0), KINECT_V2.resized(960, 540), columns * rows
    x, y = np.meshgrid(np.linspace(-0.75, 0.65, columns), np.linspace(-0.5, 0.5, rows))
    centres = np.column_stack([x.ravel(), y.ravel(), rng.normal(1.2, 0.02, count)])
    skin = Surfaces(centres[:, None, None] + 0.028 * unit_sphere(15, 25), np.array([0.8, 0.15, 0.1]))
    renderer = Renderer(
        Scene([], Light.random(rng), np.eye(4), Fruit(skin, centres, np.full(count, 0.056), np.ones(count)))
    )
    views = []
    for step in range(5):
        pose = np.eye(4)
        pose[0, 3] = 0.007 * step
        view = renderer.render(camera, pose)
        views.append((RgbdFrame(view.color, sense_depth(rng, view.depth_m, camera), camera), view.tomatoes))
    return views + views[::-1]


for grid in ((6, 5), (20, 15)):
    tracker, times_ms = Tracker(), []
    for frame, boxes in 50 * views_of(*grid):
        start = time.perf_counter()
        found = tracker.update(locate(boxes, frame), frame)
        times_ms.append(1000 * (time.perf_counter() - start))
    median, worst = np.percentile(times_ms, (50, 95))
    print(f"{len(found)} fruit, {found.steady.sum()} steady: median {median:.2f} ms, 95% within {worst:.2f} ms")

"""Streams of simulated frames: passes along rows, and a loop for live use."""

from __future__ import annotations

import functools
import itertools
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from rgbd_perception.frame import Camera, RgbdFrame
from rgbd_perception.results import SPIKE
from rgbd_perception.simulator.renderer import Renderer, View
from rgbd_perception.simulator.rice_paddy import rice_paddy
from rgbd_perception.simulator.scene import Scene
from rgbd_perception.simulator.sensor import KINECT_V2, WRIST_DEPTH, sense_color, sense_depth
from rgbd_perception.simulator.tomato_row import tomato_row
from rgbd_perception.simulator.workers import rendering_pool

SCENES: dict[str, Callable[..., Scene]] = {"tomato": tomato_row, "rice": rice_paddy}
FRAME_RATE = 30
PAUSE_NS = 10**9
"""Before each scene. It ends all tracks, and keeps the first stamp from 0, which ROS reads as "no time"."""


@dataclass(frozen=True)
class Shot:
    frame: RgbdFrame
    """Its pose leads to the world frame."""
    truth: View
    scene: int
    grain_height_m: float | None
    """The mean height of all the scene's rice grain, hidden or not."""
    scene_truth: dict[str, Any]

    @property
    def spike_height_m(self) -> float | None:
        """The mean height of the spikes that show in this frame."""
        assert self.frame.camera is not None and self.frame.pose is not None
        rows, columns = np.nonzero(self.truth.labels == SPIKE)
        points = self.frame.camera.rays(np.column_stack([columns, rows])) * self.truth.depth_m[rows, columns, None]
        return float(np.mean(points @ self.frame.pose[2, :3]) + self.frame.pose[2, 3]) if len(points) else None


class Plot(NamedTuple):
    """All that a scene is grown from."""

    crop: str
    seed: int
    number: int
    travel_m: float
    options: tuple[tuple[str, Any], ...]

    def grow(self) -> tuple[Scene, np.random.Generator]:
        rng = np.random.default_rng([self.seed, self.number])
        return SCENES[self.crop](rng, travel_m=self.travel_m, **dict(self.options)), rng


@functools.lru_cache(1)
def _renderer(plot: Plot) -> Renderer:
    return Renderer(plot.grow()[0])


def _render(plot: Plot, camera: Camera, pose: np.ndarray) -> View:
    """A worker grows the scene again from its seed, which is quicker than sending it."""
    return _renderer(plot).render(camera, pose)


def passes(
    crop: str,
    scenes: int,
    frames: int,
    seed: int,
    size: tuple[int, int],
    speed_m_s: float,
    workers: int = 1,
    **options: Any,
) -> Iterator[Shot]:
    """For each of `scenes` scenes, `frames` frames from a vehicle that drives along it and sways a little.

    They are the same with any number of `workers`. `options` go to the crop's scene.
    """
    camera = KINECT_V2.resized(*size)

    def ordered(pool: Executor) -> Iterator[Callable[[], Shot]]:
        for number in range(scenes):
            plot = Plot(crop, seed, number, speed_m_s * (frames - 1) / FRAME_RATE, tuple(options.items()))
            scene, rng = plot.grow()
            for step in range(frames):
                seconds, pose = step / FRAME_RATE, scene.pose.copy()
                pose[:3, 3] += (speed_m_s * seconds, 0, 0.004 * np.sin(5 * seconds))
                pose[:3, :3] @= Rotation.from_rotvec(0.006 * np.sin(np.array([3.1, 2.3, 4.3]) * seconds)).as_matrix()
                rendering = pool.submit(_render, plot, camera, pose)
                yield functools.partial(sensed, rendering, scene, rng, pose, number, number * frames + step)

    def sensed(
        rendering: Future[View], scene: Scene, rng: np.random.Generator, pose: np.ndarray, number: int, index: int
    ) -> Shot:
        view = rendering.result()
        color, clean = sense_color(rng, view.color, view.clean)
        stamp_ns = (number + 1) * PAUSE_NS + index * 10**9 // FRAME_RATE
        depth_m = sense_depth(rng, view.depth_m, camera, **(WRIST_DEPTH if options.get("wrist") else {}))
        frame = RgbdFrame(color, depth_m, camera, stamp_ns, f"{index:06d}", pose=pose)
        return Shot(frame, replace(view, color=color, clean=clean), number, scene.grain_height_m, scene.truth)

    with rendering_pool(workers) if workers > 1 else ThreadPoolExecutor(1) as pool:
        coming = ordered(pool)
        under_way = deque(itertools.islice(coming, workers + 1))
        while under_way:
            yield under_way.popleft()()
            under_way.extend(itertools.islice(coming, 1))


def panning_views(crop: str, seed: int, size: tuple[int, int], count: int = 45) -> Iterator[RgbdFrame]:
    """One sweep of a panning camera, to be played to and fro at no cost.

    A camera that only turns sees the same rays from the same point, so one wide render gives every frame exactly.
    """
    rng = np.random.default_rng(seed)
    scene = SCENES[crop](rng, distance_m=0.8)
    camera = KINECT_V2.resized(*size)
    pad_x, pad_y = size[0] // 8, size[1] // 12
    wide = replace(
        camera, width=size[0] + 2 * pad_x, height=size[1] + 2 * pad_y, cx=camera.cx + pad_x, cy=camera.cy + pad_y
    )
    view = Renderer(scene).render(wide, scene.pose)
    rays = camera.rays(np.indices(size, np.float32).T)
    for yaw in 0.08 * np.cos(np.linspace(0, np.pi, count)):
        turn = Rotation.from_rotvec((0, yaw, 0)).as_matrix()
        to_wide = wide.matrix @ turn @ np.linalg.inv(camera.matrix)
        color = cv2.warpPerspective(view.color, to_wide, size, flags=cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR)
        depth_m = cv2.warpPerspective(view.depth_m, to_wide, size, flags=cv2.WARP_INVERSE_MAP | cv2.INTER_NEAREST)
        depth_m = sense_depth(rng, depth_m / (rays @ turn[2].astype(np.float32)), camera)
        yield RgbdFrame(sense_color(rng, color)[0], depth_m, camera)

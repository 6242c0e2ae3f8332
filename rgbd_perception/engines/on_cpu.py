"""The networks on the CPU, where OpenCV resizes faster than any graph."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np

from rgbd_perception.engines.inference import Inference, Networks
from rgbd_perception.engines.runner import Runner, engine_names
from rgbd_perception.frame import RgbdFrame, resize_color, resize_nearest
from rgbd_perception.networks.cards import Checkpoint
from rgbd_perception.networks.outputs import to_mask, to_planes, without_highlights


class OnCpu:
    def __init__(self, networks: Networks, engines: Sequence[str], build_apart: threading.Event | None = None) -> None:
        self._networks = hrgan, segmenter, detector = networks
        # Rice and tomatoes run side by side, each on its share of the cores. That is faster than taking turns on all of
        # them, because small layers and the work around the networks cannot be split.
        cv2.setNumThreads(1)  # Its idle workers spin, on the cores that the networks need.
        cores = len(os.sched_getaffinity(0))
        half = max(1, cores // 2)
        share = half if segmenter and detector else cores
        self._find_highlights = Runner(hrgan, engines, threads=half, apart=build_apart) if hrgan else None
        self._segment = Runner(segmenter, engines, threads=share, apart=build_apart) if segmenter else None
        self._detect = Runner(detector, engines, threads=share, apart=build_apart) if detector else None
        self._read_depth = Runner(detector, engines, threads=half, apart=build_apart) if detector else None
        self._beside = ThreadPoolExecutor(1)

    @property
    def name(self) -> str:
        return engine_names([self._find_highlights, self._segment, self._read_depth, self._detect])

    def infer(self, frame: RgbdFrame) -> Inference:
        hrgan, segmenter, detector = self._networks

        @functools.cache
        def planes(size: tuple[int, int]) -> np.ndarray:
            return to_planes(resize_color(frame.color, size))

        def resized(network: Checkpoint) -> tuple[np.ndarray, np.ndarray]:
            size, step = network.inputs.size_for(*frame.size), network.inputs.depth_stride
            depth_m = np.zeros(size[::-1], np.float32) if frame.depth_m is None else resize_nearest(frame.depth_m, size)
            depth_m = cv2.resize(depth_m, (size[0] // step, size[1] // step), interpolation=cv2.INTER_NEAREST)
            return planes(size), depth_m[None, None]

        def find_highlights() -> np.ndarray:
            assert hrgan and self._find_highlights
            return self._find_highlights(planes(hrgan.inputs.size_for(*frame.size))[None])[0]

        # The detector's depth branch needs no correction, so it runs while HRGAN does.
        finding = self._beside.submit(find_highlights) if hrgan else None
        if detector and self._read_depth:
            detector_color, depth_m = resized(detector)
            by_depth = self._read_depth(depth_m)
        correction = finding.result() if finding else None

        def run(runner: Runner | None, color: np.ndarray, depth: np.ndarray) -> np.ndarray:
            assert runner
            return runner((color if correction is None else without_highlights(color, correction))[None], depth)[0]

        def mask() -> np.ndarray:
            assert segmenter
            return to_mask(run(self._segment, *resized(segmenter)), frame.size)

        return Inference(correction, mask, lambda: run(self._detect, detector_color, by_depth))

"""The networks on the CPU, where OpenCV resizes faster than any graph."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence

import cv2
import numpy as np

from rgbd_perception.engines.inference import Inference, Networks
from rgbd_perception.engines.runner import Runner, engine_names
from rgbd_perception.frame import RgbdFrame, resize_color, resize_nearest
from rgbd_perception.networks.cards import Checkpoint
from rgbd_perception.networks.outputs import to_mask, to_planes, without_highlights


class OnCpu:
    def __init__(self, networks: Networks, engines: Sequence[str]) -> None:
        self._networks = hrgan, segmenter, detector = networks
        # Rice and tomatoes run side by side, each on its share of the cores. That is faster than taking turns on all of
        # them, because small layers and the work around the networks cannot be split.
        cv2.setNumThreads(1)  # Its idle workers spin, on the cores that the networks need.
        cores = len(os.sched_getaffinity(0))
        share = max(1, cores // 2) if segmenter and detector else cores
        self._find_highlights = Runner(hrgan, engines, threads=cores) if hrgan else None
        self._segment = Runner(segmenter, engines, threads=share) if segmenter else None
        self._detect = Runner(detector, engines, threads=share) if detector else None

    @property
    def name(self) -> str:
        return engine_names([self._find_highlights, self._segment, self._detect])

    def infer(self, frame: RgbdFrame) -> Inference:
        hrgan, segmenter, detector = self._networks

        @functools.cache
        def planes(size: tuple[int, int]) -> np.ndarray:
            return to_planes(resize_color(frame.color, size))

        correction = None
        if hrgan and self._find_highlights:
            correction = self._find_highlights(planes(hrgan.inputs.size_for(*frame.size))[None])[0]

        def run(runner: Runner | None, network: Checkpoint | None) -> np.ndarray:
            assert runner and network
            size, step = network.inputs.size_for(*frame.size), network.inputs.depth_stride
            depth_m = np.zeros(size[::-1], np.float32) if frame.depth_m is None else resize_nearest(frame.depth_m, size)
            depth_m = cv2.resize(depth_m, (size[0] // step, size[1] // step), interpolation=cv2.INTER_NEAREST)
            color = planes(size) if correction is None else without_highlights(planes(size), correction)
            return runner(color[None], depth_m[None, None])[0]

        return Inference(
            correction, lambda: to_mask(run(self._segment, segmenter), frame.size), lambda: run(self._detect, detector)
        )

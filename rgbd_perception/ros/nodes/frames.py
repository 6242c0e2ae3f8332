"""From the messages that the perception node has paired to a frame, with its poses from TF."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Any

import numpy as np

from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import RgbdFrame
from rgbd_perception.messages.assembly import Assembler
from rgbd_perception.messages.poses import wanted_frames, with_poses
from rgbd_perception.ros import flavour
from rgbd_perception.ros.nodes.inputs import Inputs
from rgbd_perception.ros.nodes.worker import WorkerNode
from rgbd_perception.settings import PerceptionSettings

TF_WAIT_S = 0.15
"""A robot's pose at the image's stamp may be published after the image."""


class Frames:
    def __init__(self, node: WorkerNode[PerceptionSettings], inputs: Inputs) -> None:
        self._node, self._inputs, settings = node, inputs, node.settings
        self._assemble = Assembler(self._depth_pose, settings.color_topic, settings.depth_topic, flavour.make_unpack())
        self._depth_needs_tf = False
        self._transforms = flavour.make_transforms(node) if wanted_frames(settings) else None
        self._tf_failed_at = 0.0
        node.every(1.0, self._follow_tf_if_needed)

    def assemble(self, color: Any, depth: Any) -> RgbdFrame:
        """Its `blindness` says why it can give no 3D results, if so. Only a bad colour image raises."""
        info, depth_info = self._inputs.infos
        frame, fault = self._assemble(color, depth, info, depth_info)
        if depth is None:
            fault = self._inputs.why_unpaired()
        elif info is None:
            fault = self._inputs.why_uncalibrated()
        return with_poses(replace(frame, fault=fault), self._node.settings, self._lookup)

    def _follow_tf_if_needed(self) -> None:
        if self._depth_needs_tf and self._transforms is None:
            self._transforms = flavour.make_transforms(self._node)

    def _depth_pose(self, target: str, source: str, stamp: int) -> np.ndarray:
        """A robot's TF is costly to follow, so without a target_frame that begins only when depth is unaligned."""
        if self._transforms is None:
            self._depth_needs_tf = True
            raise PerceptionError("TF has not been read yet")
        return self._lookup(target, source, stamp)

    def _lookup(self, target: str, source: str, stamp: int) -> np.ndarray:
        """While TF keeps failing, only one frame a second waits for it, so that 2D results keep their rate."""
        assert self._transforms is not None
        start = time.monotonic()
        patient = start - self._tf_failed_at > 1
        while True:
            try:
                pose = self._transforms.lookup(target, source, stamp)
            except PerceptionError:
                if not patient:
                    raise
                if time.monotonic() - start > TF_WAIT_S:
                    self._tf_failed_at = start
                    raise
                time.sleep(0.003)
            else:
                self._tf_failed_at = 0.0
                return pose

"""A simulated Kinect V2."""

from __future__ import annotations

import itertools
import time

from rgbd_perception.ros.convert import convert
from rgbd_perception.ros.nodes.camera import OwnCameraNode
from rgbd_perception.settings import SimulatorSettings
from rgbd_perception.simulator.sequences import FRAME_RATE, panning_views


class SimNode(OwnCameraNode[SimulatorSettings]):
    def __init__(self) -> None:
        super().__init__("sim", SimulatorSettings)
        self.warn_of_made_up_input("the camera is simulated")

    def work(self) -> None:
        scene = self.settings.scene, self.settings.seed, self.settings.size
        if self.settings.pan:
            sweep = [convert.camera_topics(frame) for frame in panning_views(*scene)]
        else:
            _, straight_ahead, _ = panning_views(*scene, count=3)
            sweep = [convert.camera_topics(straight_ahead)]
        for messages in itertools.cycle(sweep + sweep[-2:0:-1]):
            if self.stopping.wait(-time.monotonic() % (1 / FRAME_RATE)):
                return
            self.publish(messages, self.get_clock().now().nanoseconds)

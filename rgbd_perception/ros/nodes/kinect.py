"""Publishes a Kinect V2, and opens it again whenever it is lost."""

from __future__ import annotations

from collections import Counter
from contextlib import closing

from rgbd_perception.errors import PerceptionError
from rgbd_perception.ros.convert import convert
from rgbd_perception.ros.nodes.camera import OwnCameraNode
from rgbd_perception.settings import KinectSettings
from rgbd_perception.sources.kinect.process import KinectProcess

RETRY_S = 0.5
REPORT_S = 0.5
DIM_FRAMES = 2
"""More slow frames than this between two reports mean dim light, and not a hiccup."""


class KinectNode(OwnCameraNode[KinectSettings]):
    def __init__(self) -> None:
        super().__init__("kinect", KinectSettings)
        self._kinect = KinectProcess(self.settings)
        self._fault: str | None = None
        self._serial = ""
        self._counts: Counter[str] = Counter()
        self.every(REPORT_S, self._report)

    def _report(self) -> None:
        counts, self._counts = self._counts, Counter()
        fault = self._fault
        if counts["dim"] > DIM_FRAMES:
            fault = "the light is too dim: the colour camera has halved its rate to 15 Hz"
        elif self._serial and not fault and not counts["frames"]:
            fault = "no pair of colour and depth has come since the last report"
        figures = {
            "serial": self._serial,
            "pipeline": self._kinect.pipeline,
            "rate_hz": round(counts["frames"] / REPORT_S),
        }
        if self._serial or fault:
            self.report(fault, figures)
        else:
            self.report("opening the Kinect V2", figures, quiet=True)

    def work(self) -> None:
        with closing(self._kinect):
            while not self.stopping.is_set():
                try:
                    capture = self._kinect.read(timeout_s=0.1)
                except PerceptionError as error:
                    self._fault = str(error)
                    self.stopping.wait(RETRY_S)
                    continue
                if capture:
                    self._counts.update(frames=1, dim=capture.dim)
                    self._serial, self._fault = capture.serial, None
                    assert capture.frame.stamp_ns is not None
                    self.publish(convert.camera_topics(capture.frame), capture.frame.stamp_ns)

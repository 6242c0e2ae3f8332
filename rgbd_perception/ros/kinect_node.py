"""Publishes a Kinect V2, and opens it again whenever it is lost."""

from __future__ import annotations

from contextlib import closing

from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import OPTICAL_FRAME
from rgbd_perception.ros.camera_node import CameraNode, to_messages
from rgbd_perception.settings import KinectSettings
from rgbd_perception.sources.kinect import Kinect, import_driver

RETRY_S = 1.0


class KinectNode(CameraNode[KinectSettings]):
    def __init__(self) -> None:
        import_driver()
        super().__init__("kinect", KinectSettings)
        self.add_optical_frame(OPTICAL_FRAME)
        self._fault: str | None = None
        self._frames, self._skipped, self._device = 0, 0, ""
        self.every(1.0, self._report)

    def _report(self) -> None:
        unpaired = "colour and depth are not taken together" if self._skipped > 5 and not self._frames else None
        self.report(self._fault or unpaired, {"device": self._device, "rate_hz": self._frames})
        self._frames = self._skipped = 0

    def work(self) -> None:
        while not self.stopping.is_set():
            try:
                with closing(Kinect(self.settings.serial, self.settings.size)) as kinect:
                    self._device = f"{kinect.serial} on {kinect.pipeline}"
                    self._stream(kinect)
            except PerceptionError as error:
                self._fault = str(error)
                self.stopping.wait(RETRY_S)

    def _stream(self, kinect: Kinect) -> None:
        while not self.stopping.is_set():
            if frame := kinect.read():
                assert frame.stamp_ns is not None
                self.publish(to_messages(frame), frame.stamp_ns)
                self._frames, self._fault = self._frames + 1, None
            else:
                self._skipped += 1

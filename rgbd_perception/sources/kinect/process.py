"""Captures from the Kinect in a process of its own, because its library can hang or crash the one that it runs in."""

from __future__ import annotations

import os
import pickle
import signal
import socket
import subprocess
import sys
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from typing import Any

from rgbd_perception.errors import PerceptionError
from rgbd_perception.processes import end_with_parent
from rgbd_perception.settings import KinectSettings
from rgbd_perception.sources.kinect.device import CameraError, Capture, Kinect, built_pipelines
from rgbd_perception.sources.kinect.streams import SILENT_S

START_S = 20.0
"""OpenCL compiles its kernels when the device opens."""
HUNG_S = SILENT_S + 0.3
"""A capture process that still runs reports a silent camera before this."""
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}
"""Idle workers spin, on the cores that the decoders and the networks need."""


class PipelineSearch:
    """Finds the fastest depth pipeline that works. One may be built in, and still lack a GPU or a display.

    A failure does not tell whether the pipeline or the camera was at fault. So a slower pipeline is kept only if it
    worked, the faster ones then failed, and it worked again.
    """

    def __init__(self, fastest_first: list[str]) -> None:
        self._pipelines = fastest_first
        self.start_over()

    @property
    def current(self) -> str:
        return self._pipelines[self._index]

    def start_over(self) -> None:
        self._index = 0
        self._worked_before: int | None = None
        self.settled = False

    def failed(self) -> None:
        if self.settled or self._index in (self._worked_before, len(self._pipelines) - 1):
            self.start_over()
        else:
            self._index += 1

    def worked(self) -> None:
        if self._index in (0, self._worked_before):
            self.settled = True
        else:
            self._index, self._worked_before = 0, self._index


class KinectProcess:
    """`read` starts a capture process when there is none. After any fault, there is none."""

    def __init__(self, settings: KinectSettings) -> None:
        self._settings, self._search = settings, PipelineSearch(built_pipelines())
        self._child: subprocess.Popen[bytes] | None = None

    @property
    def pipeline(self) -> str:
        return self._search.current

    def _start(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            arguments = str(theirs.fileno()), self._settings.model_dump_json(), self.pipeline
            self._child = subprocess.Popen(
                [sys.executable, "-m", __name__, *arguments],
                pass_fds=[theirs.fileno()],
                start_new_session=True,
                env=os.environ | ONE_THREAD,
            )
        self._link = Connection(ours.detach())
        self._step, self._patience_s = "looking for the camera", START_S

    def read(self, timeout_s: float) -> Capture | None:
        """None if nothing came in time."""
        if self._child is None:
            self._start()
        answer = self._receive(timeout_s)
        if isinstance(answer, PerceptionError):
            if isinstance(answer, CameraError):
                self._search.start_over()
            else:
                self._search.failed()
            self.close(within_s=0.5)
            raise answer
        if answer is None:
            return None
        self._search.worked()
        if not self._search.settled:
            self.close()
            return None
        self._patience_s = HUNG_S
        return answer

    def _receive(self, timeout_s: float) -> Capture | PerceptionError | None:
        try:
            while self._link.poll(timeout_s):
                answer = self._link.recv()
                if not isinstance(answer, str):
                    return answer
                self._step = answer
        except (EOFError, OSError):
            return PerceptionError(f"the Kinect V2 driver crashed while {self._step}")
        self._patience_s -= timeout_s
        return None if self._patience_s > 0 else PerceptionError(f"the Kinect V2 driver hung while {self._step}")

    def close(self, within_s: float = 3.0) -> None:
        """The child closes the device when it finds the link gone."""
        if self._child:
            self._link.close()
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(within_s)
            self._child.kill()
            self._child.wait()
            self._child = None


def _capture(link: Any, settings: KinectSettings, pipeline: str) -> None:
    """Sends the name of each step as the device opens, then captures, and at last an error."""
    try:
        with closing(Kinect(settings, pipeline, announce=link.send)) as kinect:
            try:
                # A GPU pipeline that cannot run hands over one frame of whatever its buffer held, and then none. The
                # binding hides that frame's error status, so only a second pair shows that the pipeline works.
                kinect.read()
                while True:
                    link.send_bytes(pickle.dumps(kinect.read(), protocol=5))
            except PerceptionError as error:
                link.send(error)  # Before closing, which may hang.
    except PerceptionError as error:
        link.send(error)


if __name__ == "__main__":
    end_with_parent(signal.SIGKILL)  # A hung orphan would keep the device for ever.
    with suppress(ConnectionError):
        _capture(Connection(int(sys.argv[1])), KinectSettings.model_validate_json(sys.argv[2]), sys.argv[3])

"""Captures from the Kinect in a process of its own, because its library can hang or crash the one that it runs in."""

from __future__ import annotations

import pickle
import signal
import socket
import subprocess
import sys
from collections import Counter
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from typing import Any

from rgbd_perception.errors import PerceptionError
from rgbd_perception.processes import end_with_parent
from rgbd_perception.settings import KinectSettings
from rgbd_perception.sources.kinect.device import SILENT_S, Capture, Kinect, NotConnectedError, built_pipelines

START_S = 20.0
"""OpenCL compiles its kernels when the device opens."""
TRIES_A_PIPELINE = 2


class KinectProcess:
    """`read` starts a capture process when there is none. After any fault, there is none."""

    def __init__(self, settings: KinectSettings) -> None:
        self._settings, self._pipelines = settings, built_pipelines()
        self._child: subprocess.Popen[bytes] | None = None
        self._failures: Counter[str] = Counter()
        self._proven: str | None = None
        self._waited_s, self._patience_s = 0.0, START_S

    @property
    def pipeline(self) -> str:
        """The fastest that works. A GPU pipeline may be built in, and still crash for lack of a GPU or a display."""
        return self._proven or min(self._pipelines, key=lambda name: self._failures[name] // TRIES_A_PIPELINE)

    def _start(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            command = [
                sys.executable,
                "-m",
                __name__,
                str(theirs.fileno()),
                self._settings.model_dump_json(),
                self.pipeline,
            ]
            self._child = subprocess.Popen(command, pass_fds=[theirs.fileno()], start_new_session=True)
        self._link, self._waited_s, self._patience_s = Connection(ours.detach()), 0.0, START_S

    def read(self, timeout_s: float) -> Capture | None:
        """None if nothing came in time."""
        if self._child is None:
            self._start()
        try:
            if not self._link.poll(timeout_s):
                self._waited_s += timeout_s
                if self._waited_s < self._patience_s:
                    return None
                raise TimeoutError
            answer = self._link.recv()
        except (EOFError, OSError) as error:
            what = "hung" if isinstance(error, TimeoutError) else "crashed"
            answer = PerceptionError(f"the Kinect V2 driver {what} on {self.pipeline}: is the camera unplugged?")
        if isinstance(answer, PerceptionError):
            self._failures[self.pipeline] += not isinstance(answer, NotConnectedError)
            self.close(within_s=0.5)
            raise answer
        self._proven, self._waited_s, self._patience_s = self.pipeline, 0.0, SILENT_S + 0.3
        return answer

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
    try:
        with closing(Kinect(settings, pipeline)) as kinect:
            try:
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

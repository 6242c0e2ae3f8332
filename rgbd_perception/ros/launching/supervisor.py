"""Runs the graph as child processes, where `ros2 launch` is absent."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

from rgbd_perception.processes import FINISHED, REFUSED, end_with_parent
from rgbd_perception.ros.launching.graph import PACKAGE, RESTART_DELAY_S, Process

STOP_WITHIN_S = 8.0


def _start(process: Process) -> subprocess.Popen[bytes]:
    ours = [sys.executable, "-m", "rgbd_perception.ros.launching.main"] if process.package == PACKAGE else []
    # Even if this process is killed outright, no node is left to publish targets.
    return subprocess.Popen(
        [*ours, process.executable, *process.arguments],
        env=os.environ | process.additional_env,
        preexec_fn=lambda: end_with_parent(signal.SIGTERM),  # noqa: PLW1509
    )


class Supervisor:
    def __init__(self, graph: list[Process]) -> None:
        self._graph = graph

    def __enter__(self) -> Supervisor:
        self._children = [_start(process) for process in self._graph]
        return self

    def poll(self) -> int | None:
        """Restarts the nodes that crashed. Gives an exit code once the graph is over."""
        for index, (process, child) in enumerate(zip(self._graph, self._children, strict=True)):
            code = child.poll()
            if code is None or process.package != PACKAGE:
                continue
            if code in (FINISHED, REFUSED):
                return code
            print(f"{process.executable} died with code {code}; restarting it", file=sys.stderr)
            time.sleep(RESTART_DELAY_S)
            self._children[index] = _start(process)
        return None

    def __exit__(self, *_: object) -> None:
        for child in self._children:
            child.terminate()
        for child in self._children:
            with suppress(subprocess.TimeoutExpired):
                child.wait(STOP_WITHIN_S)
            child.kill()
            child.wait()

"""Rendering on several cores. Embree holds the GIL, so that takes processes."""

from __future__ import annotations

import multiprocessing
import os
import signal
from concurrent.futures import ProcessPoolExecutor

from rgbd_perception.processes import end_with_parent

MOST_WORKERS = 8


def workers_for(jobs: int) -> int:
    return max(1, min(len(os.sched_getaffinity(0)), MOST_WORKERS, jobs))


def _end_quietly() -> None:
    """At once on Ctrl-C, and without a traceback from each worker."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    end_with_parent(signal.SIGKILL)


def rendering_pool(workers: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _end_quietly)

"""A file for each way to compile and run a stage. The file's name is the engine's, and it defines BACKEND.

A file imports its compiler only when it builds, so that reading them all is quick.
"""

from __future__ import annotations

import importlib
import pkgutil
import threading
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from rgbd_perception.engines.inference import Size
from rgbd_perception.networks.cards import Checkpoint

Run = Callable[..., Any]
"""Takes and gives what its stage does: arrays on the CPU, tensors on a GPU. It may use its output's memory again."""


class Job(NamedTuple):
    stage: str
    """A name in `stages.STAGES`."""
    checkpoint: Checkpoint
    size: Size
    """The input size to check it at."""
    device: str = "cpu"
    threads: int = 1


class Compiled(NamedTuple):
    any_size: Run
    tune: Callable[[Size], Run] | None = None
    """Compiles a quicker form for one input size."""


class Backend(NamedTuple):
    device: Literal["cpu", "cuda"]
    rank: int
    """`auto` tries the lowest first."""
    package: str
    """`auto` passes it over if this is not installed."""
    build: Callable[[Sequence[Job], threading.Event], Sequence[Compiled | Exception]]
    """For each job, its stage compiled and checked, or why that failed. It may give up once the event is set."""


def attempt(build: Callable[[Job], Any], job: Job) -> Any:
    try:
        return build(job)
    except Exception as error:  # Each compiler has errors of its own.
        return error


def one_by_one(build: Callable[[Job], Compiled]) -> Callable[[Sequence[Job], threading.Event], list[Any]]:
    return lambda jobs, _stopping: [attempt(build, job) for job in jobs]


def find_backends() -> dict[str, Backend]:
    """By name, in the order in which `auto` tries them."""
    names = [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]
    found = {name: importlib.import_module(f"{__name__}.{name}").BACKEND for name in names}
    return dict(sorted(found.items(), key=lambda item: item[1].rank))

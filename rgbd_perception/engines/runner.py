"""Builds each stage of a route on the first of some backends that can."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from rgbd_perception.engines.backends import Compiled, Job, Run, find_backends
from rgbd_perception.engines.inference import EngineError, Size
from rgbd_perception.engines.route import Route, Step
from rgbd_perception.errors import PerceptionError

log = logging.getLogger(__name__)


@dataclass
class _Stage:
    name: str
    step: Step
    backends: list[str]
    """Those that have not failed it. The first is in use."""
    compiled: Compiled | None = None
    tuned: dict[Size, Run] = field(default_factory=dict)
    """By input size."""


class Runner:
    """Once a stage has no backend left, every call raises the same EngineError, and nothing is built again."""

    def __init__(
        self,
        route: Route,
        backends: Sequence[str],
        device: str = "cpu",
        threads: Callable[[str], int] = lambda stage: 1,
        stopping: threading.Event | None = None,
    ) -> None:
        self._stages = [_Stage(name, step, list(backends)) for name, step in route.steps.items()]
        self._device, self._threads, self._stopping = device, threads, stopping or threading.Event()
        self._fault: str | None = None

    @property
    def name(self) -> str:
        return ", ".join(dict.fromkeys(stage.backends[0] for stage in self._stages))

    @property
    def built(self) -> bool:
        return all(stage.compiled for stage in self._stages)

    def prepare(self, frame_size: Size) -> None:
        """Builds what is missing, and tunes each stage for frames of this size."""
        self._raise_fault()
        while True:
            while waiting := [stage for stage in self._stages if not stage.compiled]:
                self._build([stage for stage in waiting if stage.backends[0] == waiting[0].backends[0]], frame_size)
            for stage in self._stages:
                self._tune(stage, stage.step.size_for(frame_size))
            if self.built:
                return

    def stages_for(self, frame_size: Size) -> Mapping[str, Run]:
        """This builds nothing. What it gives keeps its weights alive, whatever becomes of this runner."""
        self._raise_fault()
        runs: dict[str, Run] = {}
        for stage in self._stages:
            assert stage.compiled
            runs[stage.name] = stage.tuned.get(stage.step.size_for(frame_size), stage.compiled.any_size)
        return runs

    @contextmanager
    def running(self) -> Iterator[None]:
        """Makes an error of a backend's, such as on a size that it cannot take, the end of this runner."""
        try:
            yield
        except RuntimeError as error:
            self._fault = f"engine {self.name} failed ({_first_line(error)})"
            raise EngineError(self._fault) from error

    def _build(self, stages: Sequence[_Stage], frame_size: Size) -> None:
        jobs = [
            Job(each.name, each.step.checkpoint, each.step.size_for(frame_size), self._device, self._threads(each.name))
            for each in stages
        ]
        for stage, built in zip(
            stages, find_backends()[stages[0].backends[0]].build(jobs, self._stopping), strict=True
        ):
            if isinstance(built, Exception):
                self._leave_backend(stage, built)
            else:
                stage.compiled = built

    def _tune(self, stage: _Stage, size: Size) -> None:
        if stage.compiled and stage.compiled.tune and size not in stage.tuned:
            try:
                stage.tuned[size] = stage.compiled.tune(size)
            except Exception as error:  # Each compiler has errors of its own.
                self._leave_backend(stage, error)

    def _leave_backend(self, stage: _Stage, error: Exception) -> None:
        if isinstance(error, PerceptionError):  # Such as bad weights, which no other backend mends.
            self._fault = str(error)
        elif len(stage.backends) == 1:
            self._fault = _describe(stage, error)
        self._raise_fault()
        log.warning("%s; using %s", _describe(stage, error), stage.backends[1])
        stage.backends, stage.compiled, stage.tuned = stage.backends[1:], None, {}

    def _raise_fault(self) -> None:
        if self._fault:
            raise EngineError(self._fault)


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def _describe(stage: _Stage, error: Exception) -> str:
    return f"engine {stage.backends[0]} cannot run {stage.step.checkpoint.card.network} ({_first_line(error)})"

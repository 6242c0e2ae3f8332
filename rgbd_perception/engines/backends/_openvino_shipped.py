"""The shipped weights' stages, traced ahead, so that a first start needs no torch. `make graphs` writes them."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np

from rgbd_perception.engines.backends import Job, Run
from rgbd_perception.resources import resource

FOLDER = "models/openvino"
MOST_DIFFERENCE = 0.02
"""Between two processors' answers, as a share of the answer's own spread. Their INT8 sums are the same."""


class ShippedGraph(NamedTuple):
    """A graph, and what it made of an example on a machine where it had passed the check against FP32 torch."""

    packed: bytes
    example: list[np.ndarray]
    answer: np.ndarray

    def answers_alike(self, run: Run) -> bool:
        wanted = self.answer.astype(np.float32)
        return bool(np.abs(run(*self.example) - wanted).mean() <= MOST_DIFFERENCE * wanted.std())

    def write(self, job: Job) -> None:
        np.savez_compressed(path_for(job), np.frombuffer(self.packed, np.uint8), self.answer, *self.example)


def path_for(job: Job) -> Path:
    return resource(f"{FOLDER}/{job.stage}-{job.checkpoint.digest[:12]}.npz")


def read_shipped(job: Job) -> ShippedGraph | None:
    """None for other weights than the shipped ones."""
    if not (path := path_for(job)).is_file():
        return None
    with np.load(path) as arrays:
        packed, answer, *example = arrays.values()
    return ShippedGraph(packed.tobytes(), example, answer)

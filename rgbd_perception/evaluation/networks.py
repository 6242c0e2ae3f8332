"""Each evaluation, by its name in the `evaluate` command."""

from __future__ import annotations

from collections.abc import Callable

from rgbd_perception.evaluation.detector import evaluate_detector
from rgbd_perception.evaluation.highlights import evaluate_highlights
from rgbd_perception.evaluation.job import Evaluation
from rgbd_perception.evaluation.plots import Scores
from rgbd_perception.evaluation.segmenter import evaluate_segmenter
from rgbd_perception.evaluation.targets import evaluate_targets

EVALUATIONS: dict[str, Callable[[Evaluation], Scores]] = {
    "rd_ssd": evaluate_detector,
    "convnext_cmffm": evaluate_segmenter,
    "hrgan": evaluate_highlights,
    "targets": lambda job: evaluate_targets(job.source, job.settings, job.progress),
}

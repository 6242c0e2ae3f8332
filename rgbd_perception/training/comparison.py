"""A run's weights against those that it began with, on the engine that will run them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rgbd_perception.datasets.dataset import Dataset
from rgbd_perception.evaluation.job import Evaluation
from rgbd_perception.evaluation.networks import EVALUATIONS
from rgbd_perception.pipeline import Pipeline
from rgbd_perception.results import MATURITIES
from rgbd_perception.settings import WEIGHTS_SETTINGS, PipelineSettings
from rgbd_perception.targets.track import Tracker
from rgbd_perception.training.remembering import has_simulator

TOLERANCES = {
    "fruit AP50": -0.02,
    "mAP50, three maturities": -0.02,
    "false tomatoes a frame": 0.25,
    "mIoU": -0.02,
    "IoU, spike": -0.02,
    "PSNR gain, dB": -0.2,
}
"""The figures that are compared, each with the change past which it has got worse."""
OFFERS_KEPT = 0.9
ROW_SEED, ROW_FRAMES, ROW_SIZE, ROW_SPEED_M_S, ROW_REACH_M = 200, 8, (960, 540), 0.2, 3
ON_TARGET_M = 0.02


@dataclass(frozen=True)
class Row:
    name: str
    before: float
    after: float
    tolerance: float

    @property
    def worse(self) -> bool:
        change = self.after - self.before
        return change < self.tolerance if self.tolerance < 0 else change > self.tolerance


def compare(network: str, before: str, after: str, validation: Sequence[Dataset]) -> Iterator[Row]:
    """`before` and `after` name weights, as the settings do."""
    both = [PipelineSettings.model_validate({WEIGHTS_SETTINGS[network]: weights}) for weights in (before, after)]
    for dataset in validation:
        if network != "hrgan" or dataset[0].clean is not None:
            old, new = (
                EVALUATIONS[network](Evaluation(dataset.source, s, photos=dataset.photos)).figures for s in both
            )
            for name, tolerance in TOLERANCES.items():
                if (first := old.get(name)) is not None and (second := new.get(name)) is not None:
                    yield Row(f"{name} ({len(dataset)} photos of {dataset.source.path.name})", first, second, tolerance)
    if network == "rd_ssd" and has_simulator():
        (right, wrong), (right_now, wrong_now) = _offers(both)
        yield Row("ripe fruit offered (a simulated row)", right, right_now, min((OFFERS_KEPT - 1) * right, -0.5))
        yield Row("wrong pick targets (a simulated row)", wrong, wrong_now, 0)


def _offers(settings: Sequence[PipelineSettings]) -> Iterator[tuple[int, int]]:
    """For each, how many pick targets of a short pass were ripe fruit, and how many were not."""
    from rgbd_perception.simulator.sequences import passes

    shots = list(passes("tomato", 1, ROW_FRAMES, ROW_SEED, ROW_SIZE, ROW_SPEED_M_S))
    for each in settings:
        pipeline, tracker = Pipeline(each.model_copy(update={"crops": "tomato", "reach": ROW_REACH_M})), Tracker()
        right: list[bool] = []
        for shot in shots:
            targets, truth = pipeline.process(replace(shot.frame, pose=None), tracker).pick_targets, shot.truth.tomatoes
            assert targets is not None
            ripe_m = truth.positions_m[truth.maturities == MATURITIES.index("mature")]
            right += (np.linalg.norm(targets.positions_m[:, None] - ripe_m, axis=2) <= ON_TARGET_M).any(axis=1).tolist()
        yield right.count(True), right.count(False)


def to_table(rows: Sequence[Row]) -> str:
    """What has got worse comes first."""
    width = max((len(row.name) for row in rows), default=0)
    lines = [f"WORSE than the weights that it began with: {row.name}" for row in rows if row.worse]
    lines += [f"{'':<{width}}{'before':>9}{'after':>9}"] * bool(rows)
    return "\n".join(lines + [f"{row.name:<{width}}{row.before:9.3g}{row.after:9.3g}" for row in rows])

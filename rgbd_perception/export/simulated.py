"""Writes simulated shots as a frame folder."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rgbd_perception.export.records import to_record
from rgbd_perception.frame import to_millimetres
from rgbd_perception.image_files import write_image
from rgbd_perception.results import RICE_CLASSES
from rgbd_perception.sources.calibration import write_camera

if TYPE_CHECKING:
    from rgbd_perception.simulator.sequences import Shot


def write_frame_folder(folder: Path, shots: Iterable[Shot]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "classes.txt").write_text("\n".join(RICE_CLASSES) + "\n")
    with (folder / "truth.jsonl").open("w") as truth_file:
        for index, shot in enumerate(shots):
            frame, truth = shot.frame, shot.truth
            assert frame.camera is not None and frame.depth_m is not None and frame.pose is not None
            if index == 0:
                write_camera(folder / "camera.yaml", frame.camera)
            images = {
                "depth": to_millimetres(frame.depth_m),
                "labels": truth.labels,
                "clean": truth.clean,
                "color": frame.color,
            }
            for kind, image in images.items():
                write_image(folder / kind / f"{frame.name}.png", image)
            record: dict[str, Any] = to_record(frame, truth.tomatoes) | {
                "scene": shot.scene,
                "pose": frame.pose.round(6).tolist(),
                "spike_height_m": shot.spike_height_m,
                "grain_height_m": shot.grain_height_m,
                **shot.scene_truth,
            }
            for row, tomato in enumerate(record["tomatoes"]):
                tomato["hidden"] = round(float(truth.hidden[row]), 3)
                tomato["ripeness"] = round(float(truth.tomatoes.ripeness[row]), 3)
                tomato["stem"] = truth.tomatoes.stems[row].round(3).tolist()
            print(json.dumps(record), file=truth_file, flush=True)

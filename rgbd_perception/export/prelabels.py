"""Detections as a COCO data set, laid out as CVAT imports it, to be corrected and then trained on."""

from __future__ import annotations

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

from rgbd_perception.frame import RgbdFrame, to_millimetres
from rgbd_perception.image_files import write_image
from rgbd_perception.results import MATURITIES


class Prelabels:
    """The lists wait in files until `close`, so that memory does not grow with the recording."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._counts = folder, {"images": 0, "annotations": 0}
        self._lists = {name: tempfile.TemporaryFile("w+") for name in self._counts}  # noqa: SIM115

    def _append(self, name: str, **fields: Any) -> int:
        self._counts[name] += 1
        self._lists[name].write(",\n" * (self._counts[name] > 1) + json.dumps({"id": self._counts[name], **fields}))
        return self._counts[name]

    def add(self, frame: RgbdFrame, record: dict[str, Any]) -> None:
        write_image(self._folder / "images/default" / f"{frame.name}.jpg", frame.color)
        if frame.depth_m is not None:
            write_image(self._folder / "depth" / f"{frame.name}.png", to_millimetres(frame.depth_m))
        image = self._append("images", file_name=f"{frame.name}.jpg", width=frame.size[0], height=frame.size[1])
        for tomato in record["tomatoes"]:
            x1, y1, x2, y2 = tomato["box_xyxy"]
            self._append(
                "annotations",
                image_id=image,
                category_id=MATURITIES.index(tomato["maturity"]) + 1,
                bbox=[x1, y1, round(x2 - x1, 1), round(y2 - y1, 1)],
                area=round((x2 - x1) * (y2 - y1), 1),
                segmentation=[],
                iscrowd=0,
                attributes={"occluded": tomato["occluded"], "score": tomato["score"]},
            )

    def close(self) -> None:
        head = {
            "info": {"description": "Model-labelled by rgbd_perception. Correct it before training on it."},
            "categories": [{"id": number, "name": name} for number, name in enumerate(MATURITIES, 1)],
        }
        (self._folder / "annotations").mkdir(parents=True, exist_ok=True)
        with (self._folder / "annotations/instances_default.json").open("w") as file:
            file.write(json.dumps(head).removesuffix("}"))
            for name, waiting in self._lists.items():
                with waiting:
                    file.write(f',\n"{name}": [')
                    waiting.seek(0)
                    shutil.copyfileobj(waiting, file)
                    file.write("]")
            file.write("}\n")

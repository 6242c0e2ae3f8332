"""The folder that `run` writes."""

from __future__ import annotations

import json
from collections.abc import Collection
from pathlib import Path

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.report.overlay import draw_overlay
from rgbd_perception.report.records import to_record
from rgbd_perception.report.summary import Summary
from rgbd_perception.report.video import VideoFile
from rgbd_perception.results import Result
from rgbd_perception.sources.image_files import write_image

EXTRAS = ("clean", "overlay", "video", "report")


class ResultFolder:
    """Each frame is on disk when `add` returns, so an interrupted run keeps what it finished."""

    def __init__(self, folder: Path, extras: Collection[str], video_rate: float) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._extras = folder, extras
        self._lines = (folder / "detections.jsonl").open("w")
        self._video = VideoFile(folder / "overlay.mp4", video_rate)
        self.summary = Summary()

    def add(self, frame: RgbdFrame, result: Result) -> None:
        images = {"masks": result.rice_mask, "clean": result.clean}
        if "overlay" in self._extras or "video" in self._extras:
            overlay = draw_overlay(frame.color, result)
            if "overlay" in self._extras:
                images["overlay"] = overlay
            if "video" in self._extras:
                self._video.add(overlay)
        for kind, image in images.items():
            if image is not None:
                write_image(self._folder / kind / f"{frame.name}.png", image)
        print(json.dumps(to_record(frame, result.tomatoes)), file=self._lines, flush=True)
        self.summary.add(frame, result)

    def close(self) -> None:
        self._lines.close()
        self._video.close()
        if "report" in self._extras:
            (self._folder / "report.html").write_text(self.summary.html(), encoding="utf-8")

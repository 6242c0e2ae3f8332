"""The folder that `run` writes."""

from __future__ import annotations

import json
from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from rgbd_perception.export.bag_writer import BagWriter
from rgbd_perception.export.fruit_table import write_fruit_table
from rgbd_perception.export.prelabels import Prelabels
from rgbd_perception.export.records import result_record
from rgbd_perception.export.video import VideoFile
from rgbd_perception.frame import RgbdFrame
from rgbd_perception.image_files import write_image
from rgbd_perception.overlay import draw_overlay
from rgbd_perception.report.census import Census
from rgbd_perception.report.page import to_page
from rgbd_perception.results import Result

EXTRAS = ("clean", "overlay", "video", "report", "mcap", "coco")


class ResultFolder:
    """Writes each frame while the next is processed. `close` finishes every file, also after an interrupt."""

    def __init__(
        self, folder: Path, extras: Collection[str], source: str, rate: float, target_frame: str, fixed_frame: str = ""
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self.extras, self._source, self._rate = folder, extras, source, rate
        self._target_frame, self._fixed_frame = target_frame, fixed_frame
        self.census, self._open = Census(), ExitStack()
        enter = self._open.enter_context
        self._lines = enter((folder / "detections.jsonl").open("w"))
        self._video = enter(closing(VideoFile(folder / "overlay.mp4", rate))) if "video" in extras else None
        self._bag = enter(closing(BagWriter(folder / "results", compressed=True))) if "mcap" in extras else None
        self._prelabels = enter(closing(Prelabels(folder / "coco"))) if "coco" in extras else None
        self._open.callback(self._write_totals)
        self._writer = enter(ThreadPoolExecutor(1))
        self._writing: Future[None] = self._writer.submit(lambda: None)

    def add(self, frame: RgbdFrame, result: Result) -> None:
        self._writing.result()
        self._writing = self._writer.submit(self._write, frame, result)

    def _write(self, frame: RgbdFrame, result: Result) -> None:
        record = result_record(frame, result)
        images = {"masks": result.rice_mask, "clean": result.clean}
        if "overlay" in self.extras or self._video:
            overlay = draw_overlay(frame.color, result, frame)
            if "overlay" in self.extras:
                images["overlay"] = overlay
            if self._video:
                self._video.add(overlay)
        for kind, image in images.items():
            if image is not None:
                write_image(self._folder / kind / f"{frame.name}.png", image)
        if self._bag:
            stamp_ns = round((self.census.frames + 1) * 1e9 / self._rate) if frame.stamp_ns is None else frame.stamp_ns
            self._bag.add_result(frame, result, stamp_ns, self._target_frame, self._fixed_frame)
        if self._prelabels:
            self._prelabels.add(frame, record)
        print(json.dumps(record), file=self._lines, flush=True)  # Last, so that a line vouches for its frame's files.
        self.census.add(frame, result)

    def _write_totals(self) -> None:
        """The files that sum up the whole run."""
        if self.census.fruit_map is not None:
            write_fruit_table(self._folder / "fruit.csv", self.census.fruit)
            if self._bag and self._fixed_frame:
                self._bag.add_map(self.census.fruit_map, self._fixed_frame)
        if "report" in self.extras:
            map_frame = self._fixed_frame or self._target_frame
            page = to_page(self.census, self._source, z_is_up=bool(map_frame) and "optical" not in map_frame)
            (self._folder / "report.html").write_text(page, encoding="utf-8", errors="replace")

    def close(self) -> None:
        self._open.close()
        self._writing.result()

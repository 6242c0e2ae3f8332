"""Times the pipeline on a frame folder, and prints the times as JSON. `bench` runs it, as it does each peer, alone."""

from __future__ import annotations

import json
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Any

from rgbd_perception.errors import PerceptionError


def measure(settings_json: str, frames: Path, count: int) -> dict[str, Any]:
    start = time.perf_counter()
    from rgbd_perception import Pipeline, PipelineSettings, Tracker
    from rgbd_perception.export.offline import process_recording
    from rgbd_perception.export.result_folder import ResultFolder
    from rgbd_perception.sources.folder import FolderSource

    source, pipeline = FolderSource(frames), Pipeline(PipelineSettings.model_validate_json(settings_json))
    pipeline.process(source.read(source.photos[0]))
    ready_s, tracker, views = time.perf_counter() - start, Tracker(), list(source)
    rows, fruit = [], 0
    for index in range(count):
        result = pipeline.process(views[index % len(views)], tracker)
        rows.append(result.stage_ms)
        fruit += len(result.tomatoes or ())

    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as out, closing(ResultFolder(Path(out), (), "", 30, "")) as folder:
        done = len(list(process_recording(source, pipeline, tracker, folder)))
    return {
        "name": f"ours on {pipeline.engine}, {fruit / count:.0f} fruit a frame",
        "ready_s": ready_s,
        "stage_ms": {stage: [row[stage] for row in rows] for stage in sorted(rows[0], key=lambda s: s == "total")},
        "files_ms": 1000 * (time.perf_counter() - start) / done,
        "peak_mib": int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024,
    }


if __name__ == "__main__":
    try:
        print(json.dumps(measure(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))))
    except PerceptionError as error:
        sys.exit(str(error))

"""Times the commands around the pipeline, whole and with their start: `python benchmarks/tools.py`."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from rgbd_perception import Pipeline
from rgbd_perception.overlay import draw_overlay
from rgbd_perception.settings import TopicSettings
from rgbd_perception.sources.recordings import open_recording

FRAMES, STEPS = 30, 50


def command(text: str) -> None:
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "rgbd_perception", *text.split()], cwd=folder, check=True, capture_output=True
    )
    print(f"{time.perf_counter() - start:6.1f} s   {text}", flush=True)


with tempfile.TemporaryDirectory() as folder:
    pipeline = Pipeline()
    pipeline.warm_up()
    command(f"simulate --frames {FRAMES} --out frames")
    command(f"simulate --frames {FRAMES} --bag --out bag")
    command("run bag --out plain")
    command("run bag --out all --save clean,overlay,video,report,mcap,coco")
    command("evaluate rd_ssd frames")
    Path(folder, "recipe.yaml").write_text(f"{{network: rd_ssd, steps: {STEPS}, data: [{{path: frames}}]}}")
    command("train recipe.yaml --out run")

    start = time.perf_counter()
    frames = list(open_recording(Path(folder, "bag"), TopicSettings()))
    print(f"{1000 * (time.perf_counter() - start) / FRAMES:6.1f} ms  reading a frame of the bag")
    times = []
    for frame in frames:
        result, start = pipeline.process(frame), time.perf_counter()
        draw_overlay(frame.color, result)
        times.append(1000 * (time.perf_counter() - start))
    print(f"{np.median(times):6.1f} ms  an overlay of {len(result.tomatoes or ())} fruit")

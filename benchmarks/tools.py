"""Times the commands around the pipeline, whole and with their start: `python benchmarks/tools.py`."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from rgbd_perception import Pipeline
from rgbd_perception.image_files import write_image
from rgbd_perception.overlay import draw_overlay
from rgbd_perception.settings import TopicSettings
from rgbd_perception.sources.recordings import open_recording

FRAMES, STEPS, PHOTOS = 30, 50, 14


def command(text: str, empty_cache: bool = False) -> None:
    """Prints its time, and the processor time and the peak memory of its processes."""
    environment = os.environ | ({"XDG_CACHE_HOME": tempfile.mkdtemp(dir=folder)} if empty_cache else {})
    words, start = [sys.executable, "-m", "rgbd_perception", *text.split()], time.perf_counter()
    with subprocess.Popen(words, cwd=folder, env=environment, stdout=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"error: `{text}` failed")
    wall_s, cpu_s, note = time.perf_counter() - start, usage.ru_utime + usage.ru_stime, ", with an empty cache"
    print(
        f"{wall_s:6.1f} s {cpu_s:6.1f} CPU s {usage.ru_maxrss // 1024:5} MiB   {text}{note * empty_cache}", flush=True
    )


def write_photos(name: str, ratios: np.ndarray) -> None:
    for index, ratio in enumerate(ratios):
        shape = round(720 / ratio**0.5), round(720 * ratio**0.5), 3
        write_image(Path(folder, name, f"{index}.png"), np.full(shape, 90, np.uint8))


with tempfile.TemporaryDirectory() as folder:
    write_photos("one_photo", np.full(1, 16 / 9))
    write_photos("one_shape", np.full(PHOTOS, 3 / 2))
    write_photos("many_shapes", np.geomspace(1 / 2, 2, PHOTOS))
    for photos in ("one_photo", "one_shape", "many_shapes"):
        command(f"run {photos} --out {photos}_results", empty_cache=True)

    pipeline = Pipeline()
    pipeline.warm_up()
    command(f"simulate --frames {FRAMES} --out frames")
    command(f"simulate --frames {FRAMES} --bag --out bag")
    command("run bag --out plain")
    command("run bag --out all --save clean,overlay,video,report,mcap,coco")
    command("run bag --out report --save report")
    command("evaluate rd_ssd frames")
    command("evaluate picking --rows 1")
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

import logging
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from rgbd_perception.cli.common import progress, require_unused, with_options
from rgbd_perception.errors import PerceptionError
from rgbd_perception.processes import interrupt_once
from rgbd_perception.settings import PerceptionSettings
from rgbd_perception.yaml_files import validated

log = logging.getLogger(__name__)
LIVE_ONLY = ("max_age",)
TRACKED_RATE, PHOTO_RATE = 30, 1
"""Frames a second, for a recording that has no stamps."""


@with_options(*(name for name in PerceptionSettings.model_fields if name not in LIVE_ONLY))
def run(
    source: Annotated[
        Path, typer.Argument(metavar="INPUT", help="A bag, frame folder, folder of photos, photo or video.")
    ],
    out: Annotated[Path, typer.Option(help="A new or empty folder for the results.")],
    save: Annotated[str, typer.Option(help="Extras, with commas: clean, overlay, video, report, mcap, coco.")] = "",
    track: Annotated[bool, typer.Option("--track", help="A folder's frames are one sequence at 30 Hz.")] = False,
    **options: Any,
) -> None:
    """Process a recording offline, without ROS."""
    settings = validated(PerceptionSettings, options, "options")
    from rgbd_perception.export.result_folder import EXTRAS, ResultFolder
    from rgbd_perception.sources.recordings import open_recording

    extras = {name.strip() for name in save.split(",")} - {""}
    if unknown := extras - set(EXTRAS):
        raise PerceptionError(f"--save takes {', '.join(EXTRAS)}, not {', '.join(sorted(unknown))}")
    if "coco" in extras and "tomato" not in settings.crops:
        raise PerceptionError(
            "--save coco holds tomatoes; for rice, correct masks/ and use it as a frame folder's labels/"
        )
    recording = open_recording(source, settings)
    require_unused(out)
    from rgbd_perception.export.offline import process_recording
    from rgbd_perception.pipeline import Pipeline
    from rgbd_perception.targets.track import Tracker

    pipeline = Pipeline(settings)
    tracker = Tracker() if track or recording.is_sequence else None
    rate = recording.rate or (TRACKED_RATE if tracker else PHOTO_RATE)
    interrupt_once()
    with closing(ResultFolder(out, extras, source.name, rate, settings.target_frame, settings.fixed_frame)) as folder:
        try:
            done = list(progress(process_recording(recording, pipeline, tracker, folder), "Processing", len(recording)))
        finally:
            if tracker and "tomato" in settings.crops:
                folder.census.fruit_map = tracker.fruit_map()
    for fault in folder.census.faults:
        log.warning("%s", fault)
    print(f"{folder.census}. Results are in {out}")
    frames = len(recording) if recording.length_is_exact else len(done)
    if sum(done) < frames:
        raise PerceptionError(f"{frames - sum(done)} of {frames} frames could not be read")
    if recording.skipped:
        raise PerceptionError(f"part of {source} could not be read, as the warnings say")

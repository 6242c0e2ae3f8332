from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from rgbd_perception.cli.common import DEFAULTS, Crops, Engine, HighlightRemoval, option, progress, require_unused
from rgbd_perception.errors import PerceptionError
from rgbd_perception.processes import interrupt_once
from rgbd_perception.settings import PerceptionSettings
from rgbd_perception.yaml_files import validated


def run(
    source: Annotated[
        Path, typer.Argument(metavar="INPUT", help="A bag, frame folder, folder of photos, photo or video.")
    ],
    out: Annotated[Path, typer.Option(help="A new or empty folder for the results.")],
    crops: Crops = DEFAULTS.crops,
    min_score: Annotated[float, option("min_score")] = DEFAULTS.min_score,
    engine: Engine = DEFAULTS.engine,
    highlight_removal: HighlightRemoval = DEFAULTS.highlight_removal,
    save: Annotated[str, typer.Option(help="Extras, with commas: clean, overlay, video, report, mcap, coco.")] = "",
    track: Annotated[bool, typer.Option("--track", help="A folder's frames are one sequence at 30 Hz.")] = False,
    target_frame: Annotated[str, option("target_frame")] = DEFAULTS.target_frame,
    color_topic: Annotated[str, option("color_topic")] = DEFAULTS.color_topic,
    depth_topic: Annotated[str, option("depth_topic")] = DEFAULTS.depth_topic,
    camera_info_topic: Annotated[str, option("camera_info_topic")] = DEFAULTS.camera_info_topic,
    hrgan_weights: Annotated[str, option("hrgan_weights")] = DEFAULTS.hrgan_weights,
    segmenter_weights: Annotated[str, option("segmenter_weights")] = DEFAULTS.segmenter_weights,
    detector_weights: Annotated[str, option("detector_weights")] = DEFAULTS.detector_weights,
) -> None:
    """Process a recording offline, without ROS."""
    given = {name: value for name, value in locals().items() if name in PerceptionSettings.model_fields}
    settings = validated(PerceptionSettings, given, "options")
    from rgbd_perception.export.result_folder import EXTRAS, ResultFolder
    from rgbd_perception.sources.recordings import open_recording

    extras = {name.strip() for name in save.split(",")} - {""}
    if unknown := extras - set(EXTRAS):
        raise PerceptionError(f"--save takes {', '.join(EXTRAS)}, not {', '.join(sorted(unknown))}")
    if "coco" in extras and "tomato" not in settings.crops:
        raise PerceptionError(
            "--save coco holds tomatoes; for rice, correct masks/ and use it as a frame folder's labels/"
        )
    recording = open_recording(source, settings, target_frame)
    require_unused(out)
    from rgbd_perception.export.offline import process_recording
    from rgbd_perception.pipeline import Pipeline
    from rgbd_perception.targets.track import Tracker

    pipeline = Pipeline(settings)
    tracker = Tracker() if track or recording.is_sequence else None
    interrupt_once()
    with closing(
        ResultFolder(out, extras, source.name, recording.rate or (30 if tracker else 1), target_frame)
    ) as folder:
        for _ in progress(process_recording(recording, pipeline, tracker, folder), "Processing", len(recording)):
            pass
    print(f"{folder.census}. Results are in {out}")
    if folder.census.frames < len(recording) and recording.length_is_exact:
        raise PerceptionError(f"{len(recording) - folder.census.frames} of {len(recording)} frames could not be read")

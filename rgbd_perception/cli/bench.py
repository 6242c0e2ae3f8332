import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from rgbd_perception.cli.common import DEFAULTS, Crops, HighlightRemoval, option, parse_size
from rgbd_perception.errors import PerceptionError
from rgbd_perception.resources import resource
from rgbd_perception.settings import WEIGHTS_SETTINGS, PipelineSettings
from rgbd_perception.yaml_files import validated

SWEEP = 20
"""The camera pans over this many views, and back."""


def _write_frames(folder: Path, crop: str, size: tuple[int, int], tiles: int) -> None:
    import numpy as np

    from rgbd_perception.frame import to_millimetres
    from rgbd_perception.image_files import write_image
    from rgbd_perception.simulator.sequences import panning_views
    from rgbd_perception.sources.calibration import write_camera

    views = list(panning_views(crop, DEFAULTS.seed, (size[0] // tiles, size[1] // tiles), count=SWEEP))
    camera = views[0].camera
    assert camera is not None
    for index, view in enumerate(views + views[::-1]):
        assert view.depth_m is not None
        depth_mm = np.tile(to_millimetres(view.depth_m), (tiles, tiles))
        write_image(folder / f"color/{index:02d}.png", np.tile(view.color, (tiles, tiles, 1)))
        write_image(folder / f"depth/{index:02d}.png", depth_mm)
    write_camera(folder / "camera.yaml", camera.resized(*depth_mm.shape[::-1]))


def _show(runs: list[dict[str, Any]]) -> tuple[float, float]:
    """Prints one contender's rounds together, and gives its time from arrays and from files."""
    import numpy as np

    ready_s, files_ms, peak_mib = (np.median([run[key] for run in runs]) for key in ("ready_s", "files_ms", "peak_mib"))
    print(f"{runs[0]['name']}: first result after {ready_s:.1f} s; peak memory {peak_mib:.0f} MiB, with the frames")
    print(f"  {'ms':<16}{'median':>8}{'95%':>8}")
    for stage in runs[0]["stage_ms"]:
        median, worst = np.percentile([run["stage_ms"][stage] for run in runs], (50, 95))
        print(f"  {stage:<16}{median:8.1f}{worst:8.1f}")
    print(f"  {'files to files':<16}{files_ms:8.1f}")
    return median, files_ms


def _compare(runs: dict[str, list[dict[str, Any]]]) -> None:
    """Prints each contender, and then the first one's speed against the others."""
    (first, ours), *others = ((name, _show(rounds)) for name, rounds in runs.items())
    for name, theirs in others:
        arrays, files = (slow / fast for slow, fast in zip(theirs, ours, strict=True))
        print(f"{first} has {arrays:.2f} times the speed of {name} from arrays, and {files:.2f} times from files")


def bench(
    engine: Annotated[list[str] | None, option("engine")] = None,
    peers: Annotated[
        bool, typer.Option("--peers", help="Also time YOLO26n with YOLO26n-seg, and YOLO26n alone.")
    ] = False,
    bf16: Annotated[bool, typer.Option(help="Without it, the peers run as on a CPU that lacks bf16.")] = True,
    crops: Crops = DEFAULTS.crops,
    highlight_removal: HighlightRemoval = DEFAULTS.highlight_removal,
    preset: Annotated[
        Literal["compact", "paper"], typer.Option(help="paper is timed with random weights.")
    ] = "compact",
    size: Annotated[str, typer.Option(help="Of the simulated frames.")] = DEFAULTS.resolution,
    scene: Annotated[
        Literal["tomato", "rice"] | None, typer.Option(help="What they show; tomatoes, unless --crops is rice.")
    ] = None,
    tiles: Annotated[int, typer.Option(min=1, max=4, help="Repeat the scene across and down, for more fruit.")] = 1,
    frames: Annotated[int, typer.Option(min=1, help="How many to time in each round.")] = 100,
    rounds: Annotated[int, typer.Option(min=1, help="The contenders take turns this often.")] = 3,
) -> None:
    """Time each stage on simulated frames, from arrays and from files. Repeat --engine to compare engines."""
    values: dict[str, Any] = {"crops": crops, "highlight_removal": highlight_removal}
    names, image_size = engine or [DEFAULTS.engine], parse_size(size)
    for name in names:
        crops = validated(PipelineSettings, values | {"engine": name}, "options").crops
    if peers and not find_spec("ultralytics"):
        raise PerceptionError(
            '--peers needs Ultralytics, which is under the AGPL: pip install ".[peers]" in the checkout'
        )
    with tempfile.TemporaryDirectory() as folder:

        def ask(*arguments: object) -> Any:
            command = [sys.executable, *map(str, arguments)]
            answer = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
            if answer.returncode:
                raise PerceptionError(answer.stderr.strip().rpartition("\n")[2])
            return json.loads(answer.stdout.strip().rpartition("\n")[2])

        _write_frames(Path(folder, "frames"), scene or ("tomato" if "tomato" in crops else "rice"), image_size, tiles)
        if preset == "paper":
            from rgbd_perception.networks.checkpoint import save_untrained

            values |= {key: str(save_untrained(Path(folder), name, preset)) for name, key in WEIGHTS_SETTINGS.items()}
        script = resource("benchmarks/yolo_peer.py")
        if peers:
            ask(script, "export")

        def race(crops: str, peer_engines: Sequence[str]) -> None:
            contenders: dict[str, list[object]] = {
                name: ["-m", "rgbd_perception.evaluation.timing", json.dumps(values | {"engine": name, "crops": crops})]
                for name in names
            }
            for command in contenders.values():
                ask(*command, "frames", 1)  # Builds and checks the engines, so that the timed starts are warm.
            contenders |= {f"YOLO26 on {name}": [script, name, crops] for name in peer_engines}
            runs: dict[str, list[dict[str, Any]]] = {name: [] for name in contenders}
            for _ in range(rounds):
                for name, command in contenders.items():
                    runs[name].append({"name": name} | ask(*command, "frames", frames))
            print(f"Looking for {crops.replace(',', ' and ')}")
            _compare(runs)

        peer_engines = () if not peers else ("openvino", "pytorch") if bf16 else ("openvino_fp32",)
        race(crops, peer_engines)
        if peers and "," in crops:
            race("tomato", peer_engines[:1])

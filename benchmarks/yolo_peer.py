"""Times Ultralytics YOLO26n and YOLO26n-seg for `rgbd-perception bench --peers`, and prints the times as JSON.

Ultralytics is under the AGPL, so it runs in this separate program, which shares no code with the package.
The models are built from their definitions, untrained. They then find nothing and draw no masks, which favours them.
"""

import json
import os
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

STARTED = time.perf_counter()
os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false", YOLO_CONFIG_DIR=os.getcwd())
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import cv2  # noqa: E402
import numpy as np  # noqa: E402
from ultralytics import YOLO  # noqa: E402

MODELS = {"tomato": ("yolo26n", "detect"), "rice": ("yolo26n-seg", "segment")}
INPUT_SIZE = (384, 640)


def load(name: str, task: str, engine: str) -> Any:
    model: Any = YOLO(f"{name}.yaml" if engine == "pytorch" else f"{name}_openvino_model", task=task)
    return lambda image: model.predict(image, imgsz=INPUT_SIZE, verbose=False)[0]


def measure(engine: str, crops: str, folder: Path, count: int) -> dict[str, Any]:
    if engine == "openvino_fp32":  # Ultralytics has no setting for OpenVINO's precision hint.
        import openvino

        compile_model = openvino.Core.compile_model
        hint = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}
        openvino.Core.compile_model = lambda core, model, *_, **__: compile_model(core, model, "CPU", hint)  # type: ignore
    photos = sorted(folder.glob("color/*.png"))
    models = {MODELS[crop][0]: load(*MODELS[crop], engine) for crop in crops.split(",")}
    for model in models.values():
        model(cv2.imread(str(photos[0])))
    ready_s, images = time.perf_counter() - STARTED, [cv2.imread(str(photo)) for photo in photos]
    stage_ms: dict[str, list[float]] = {name: [] for name in (*models, "total")}
    for index in range(count):
        for name, model in models.items():
            start = time.perf_counter()
            model(images[index % len(images)])
            stage_ms[name].append(1000 * (time.perf_counter() - start))
        stage_ms["total"].append(sum(stage_ms[name][-1] for name in models))

    start = time.perf_counter()
    with open("detections.jsonl", "w") as lines:
        for photo in photos:
            image = cv2.imread(str(photo))
            depth = cv2.imread(str(folder / "depth" / photo.name), cv2.IMREAD_UNCHANGED)
            assert depth is not None
            for model in models.values():
                print(json.dumps(model(image).summary()), file=lines, flush=True)
            if "rice" in crops:
                cv2.imwrite(photo.name, np.zeros(depth.shape, np.uint8))
    files_ms = 1000 * (time.perf_counter() - start) / len(photos)
    peak_mib = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    return {"ready_s": ready_s, "stage_ms": stage_ms, "files_ms": files_ms, "peak_mib": peak_mib}


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):
        if sys.argv[1] == "export":
            answer: Any = [
                YOLO(f"{name}.yaml").export(format="openvino", imgsz=INPUT_SIZE) for name, _ in MODELS.values()
            ]
        else:
            answer = measure(sys.argv[1], sys.argv[2], Path(sys.argv[3]), int(sys.argv[4]))
    print(json.dumps(answer))

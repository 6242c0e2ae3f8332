"""Times the GPU engines against eager torch on 960x540 frames: `python benchmarks/gpu.py`.

An engine's time includes the upload, resizing, decoding and download. Eager's is of the three FP32 networks alone.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch

from rgbd_perception.engines.inference import Networks
from rgbd_perception.engines.on_gpu import OnGpu
from rgbd_perception.engines.route import Route
from rgbd_perception.frame import RgbdFrame
from rgbd_perception.networks.checkpoint import load_network, save_untrained
from rgbd_perception.pipeline import open_networks
from rgbd_perception.settings import WEIGHTS_SETTINGS, PipelineSettings

FRAME = RgbdFrame(np.random.default_rng(0).integers(256, size=(540, 960, 3), dtype=np.uint8), np.ones((540, 960)))


def median_ms(work: Callable[[], object], count: int) -> float:
    times = []
    for _ in range(2 * count):
        start = time.perf_counter()
        work()
        times.append(1000 * (time.perf_counter() - start))
    return float(np.median(times[count:]))


def eager(networks: Networks, device: str) -> Callable[[], object]:
    calls = []
    for network in filter(None, networks):
        width, height = network.inputs.size_for(*FRAME.size)
        stride = network.inputs.depth_stride
        shapes = (1, 3, height, width), (1, 1, height // stride, width // stride)
        inputs = [torch.rand(shape, device=device) for shape in shapes]
        eager_network = load_network(network).requires_grad_(False).to(device)
        calls.append(partial(eager_network, *inputs[: 1 if network is networks.hrgan else 2]))

    def run() -> None:
        for call in calls:
            last = call()
        last[0].cpu()  # Waits for the GPU.

    return run


def compare(preset: str, device: str = "cuda", count: int = 100) -> None:
    with tempfile.TemporaryDirectory() as folder:
        untrained = WEIGHTS_SETTINGS.items() if preset == "paper" else ()
        weights = {key: str(save_untrained(Path(folder), name, preset)) for name, key in untrained}
        networks = open_networks(PipelineSettings.model_validate(weights))
    eager_ms = median_ms(eager(networks, device), count)
    print(f"{preset:<9}eager    {eager_ms:7.2f} ms")
    for name in ("cuda", "tensorrt") if find_spec("torch_tensorrt") else ("cuda",):
        ms = median_ms(partial(OnGpu(Route(networks), [name], device).infer, FRAME), count)
        print(f"{preset:<9}{name:<9}{ms:7.2f} ms, {1000 / ms:.0f} FPS, {eager_ms / ms:.1f} times eager")


if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("error: torch finds no NVIDIA GPU; `rgbd-perception doctor` may say why")
    print(torch.cuda.get_device_name())
    compare("compact")
    compare("paper")

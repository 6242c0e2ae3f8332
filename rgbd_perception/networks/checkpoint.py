"""From a network to a checkpoint, which is a safetensors file with a card, and back."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from safetensors.torch import load, save
from torch import nn

from rgbd_perception.errors import PerceptionError
from rgbd_perception.networks import convnext_cmffm, hrgan, rd_ssd
from rgbd_perception.networks.cards import METADATA_KEY, Card, Checkpoint, NetworkConfig
from rgbd_perception.networks.common import Network


class Architecture(NamedTuple):
    build: Callable[..., Network]
    config_type: type[NetworkConfig]
    presets: Mapping[str, NetworkConfig]


ARCHITECTURES: dict[str, Architecture] = {
    "hrgan": Architecture(hrgan.HRGAN, hrgan.HighlightConfig, hrgan.PRESETS),
    "convnext_cmffm": Architecture(
        convnext_cmffm.ConvNeXtCMFFM, convnext_cmffm.SegmenterConfig, convnext_cmffm.PRESETS
    ),
    "rd_ssd": Architecture(rd_ssd.RDSSD, rd_ssd.DetectorConfig, rd_ssd.PRESETS),
}


def save_checkpoint(path: Path, network: nn.Module, card: Card) -> None:
    """Kernels are stored in half precision; biases and statistics, which need the range, are not."""
    tensors = {
        name: (tensor.half() if tensor.ndim > 1 else tensor).cpu().contiguous()
        for name, tensor in network.state_dict().items()
    }
    write_whole(path, save(tensors, {METADATA_KEY: card.model_dump_json()}))


def write_whole(path: Path, content: bytes) -> None:
    """What was there stays until all of this is on the disk, which may be full or lose power."""
    partial = path.with_suffix(".partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise PerceptionError(f"{path} cannot be written ({error.strerror}); any earlier save is intact") from None
    partial.replace(path)


def save_untrained(folder: Path, name: str, preset: str) -> Path:
    """A checkpoint with random weights, for timing."""
    architecture, path = ARCHITECTURES[name], folder / f"{name}.safetensors"
    config = architecture.presets[preset]
    card = Card.model_validate({"network": name, "preset": preset, "config": config.model_dump(mode="json")})
    save_checkpoint(path, architecture.build(config), card)
    return path


def load_network(checkpoint: Checkpoint) -> Any:
    """Ready for inference."""
    architecture = ARCHITECTURES[checkpoint.card.network]
    try:
        network = architecture.build(architecture.config_type.model_validate(checkpoint.card.config))
        network.load_state_dict(load(checkpoint.content))
    except (RuntimeError, ValueError) as error:
        raise PerceptionError(f"weights file {checkpoint.path} does not match the network that it describes") from error
    return network.eval()

"""Checkpoints: safetensors files that describe themselves."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import nn

from rgbd_perception.errors import PerceptionError
from rgbd_perception.networks import convnext_cmffm, hrgan, rd_ssd
from rgbd_perception.networks.common import Network, NetworkConfig

FORMAT_VERSION = 1
METADATA_KEY = "rgbd_perception"
NetworkName = Literal["hrgan", "convnext_cmffm", "rd_ssd"]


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


class Card(BaseModel):
    """What a checkpoint says about itself. `config` holds the input size and the classes."""

    format_version: int = FORMAT_VERSION
    network: NetworkName
    preset: str
    config: dict[str, Any]
    data: list[str] = []
    terms: str = ""
    steps: int = 0


def save_checkpoint(path: Path, network: nn.Module, card: Card) -> None:
    """Kernels are stored in half precision; biases and statistics, which need the range, are not."""
    tensors = {
        name: (tensor.half() if tensor.ndim > 1 else tensor).cpu().contiguous()
        for name, tensor in network.state_dict().items()
    }
    partial = path.with_suffix(".partial")
    partial.write_bytes(save(tensors, {METADATA_KEY: card.model_dump_json()}))
    partial.replace(path)


def read_card(path: Path) -> Card:
    if not path.is_file():
        raise PerceptionError(f"weights file {path} does not exist")
    try:
        with safe_open(path, "pt") as file:
            fields = json.loads(file.metadata()[METADATA_KEY])
        if fields["format_version"] > FORMAT_VERSION:
            raise PerceptionError(f"weights file {path} is from a newer rgbd_perception: upgrade this one")
        return Card.model_validate(fields)
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise PerceptionError(f"weights file {path} is damaged, or is not an rgbd_perception checkpoint") from error


def load_checkpoint(path: Path, expected: NetworkName) -> Any:
    """The network in a checkpoint, ready for inference."""
    card = read_card(path)
    if card.network != expected:
        raise PerceptionError(f"weights file {path} holds {card.network}, where {expected} is needed")
    architecture = ARCHITECTURES[expected]
    try:
        network = architecture.build(architecture.config_type.model_validate(card.config))
        network.load_state_dict(load_file(path))
    except (RuntimeError, ValueError) as error:
        raise PerceptionError(f"weights file {path} does not match the network that it describes") from error
    return network.eval()

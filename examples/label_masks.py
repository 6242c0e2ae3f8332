"""Learns from a few masks, and draws the masks of many more photos: `python label_masks.py LABELLED OUT PHOTOS...`.

The teacher is a small decoder on the frozen features of DINOv2 and ConvNeXt, which are downloaded. It is far too slow
for a robot, and far better than a compact segmenter that has only those few masks. OUT is a data set for `train`.
"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated, Any

import cv2
import numpy as np
import timm
import torch
import torch.nn.functional as F
import typer
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from rgbd_perception.cli.common import parse_classes, progress, require_unused
from rgbd_perception.datasets.dataset import Dataset
from rgbd_perception.datasets.formats.labels import UNLABELLED
from rgbd_perception.datasets.source import DataSource
from rgbd_perception.errors import PerceptionError
from rgbd_perception.image_files import images_in, read_color, write_image
from rgbd_perception.networks.common import conv_bn_relu, upsample
from rgbd_perception.results import RICE_CLASSES

CELLS, CROP_CELLS = 32, 8
"""Across a photo, which is resized to a square, and across a training crop. A cell is one of DINOv2's patches."""
DINO_CELL_PX, CELL_PX = 14, 16
DINO_LAYERS = [3, 7, 11]
STEPS, BATCH, LEARNING_RATE = 900, 16, 0.005
Features = list[Tensor]
"""Maps with 1, 2, 4 and 8 values across a cell, each as (batch, channels, rows, columns)."""


class Encoder:
    def __init__(self) -> None:
        side = CELLS * DINO_CELL_PX
        self._dino: Any = timm.create_model("vit_small_patch14_dinov2.lvd142m", True, img_size=side).eval()
        self._fine = timm.create_model("convnext_atto.d2_in1k", True, features_only=True, out_indices=(0, 1))
        self._fine.eval()

    @torch.no_grad()
    def __call__(self, color: np.ndarray) -> Features:
        def resized(cell_px: int) -> Tensor:
            square = cv2.resize(color, (CELLS * cell_px,) * 2, interpolation=cv2.INTER_AREA)
            normal = (square / 255 - IMAGENET_DEFAULT_MEAN) / IMAGENET_DEFAULT_STD
            return torch.from_numpy(normal).permute(2, 0, 1)[None].float()

        layers = self._dino.forward_intermediates(resized(DINO_CELL_PX), DINO_LAYERS, norm=True)[1]
        image = resized(CELL_PX)
        finer, coarser = self._fine(image)
        return [each.half() for each in (torch.cat(layers, 1), coarser, finer, F.avg_pool2d(image, 2))]


class Decoder(nn.Module):
    """DINOv2 knows what is there, and the finer maps where its outline runs."""

    def __init__(self, class_count: int) -> None:
        super().__init__()
        self.patches = nn.Sequential(nn.Dropout2d(0.15), conv_bn_relu(1152, 192, 1), nn.PixelShuffle(2))
        self.coarser, self.finer, self.pixels = conv_bn_relu(80, 24, 1), conv_bn_relu(40, 16, 1), conv_bn_relu(3, 8)
        self.first, self.second = conv_bn_relu(48 + 24, 48), conv_bn_relu(48 + 16, 24)
        self.spread = nn.Sequential(nn.Conv2d(24, 32, 1), nn.PixelShuffle(2))
        self.detail = nn.Sequential(conv_bn_relu(8 + 8, 12), nn.Conv2d(12, class_count, 1))
        self.head = nn.Conv2d(24, class_count, 1)

    def forward(self, features: Features) -> Tensor:
        patches, coarser, finer, pixels = (each.float() for each in features)
        x = self.first(torch.cat([self.patches(patches), self.coarser(coarser)], 1))
        x = self.second(torch.cat([upsample(x, finer), self.finer(finer)], 1))
        return self.detail(torch.cat([self.spread(x), self.pixels(pixels)], 1)) + upsample(self.head(x), pixels)


def random_crop(rng: np.random.Generator, maps: list[Tensor]) -> list[Tensor]:
    row, column = rng.integers(CELLS - CROP_CELLS + 1, size=2).tolist()
    scales = [each.shape[-1] // CELLS for each in maps]
    return [
        each.narrow(-2, scale * row, scale * CROP_CELLS).narrow(-1, scale * column, scale * CROP_CELLS)
        for each, scale in zip(maps, scales, strict=True)
    ]


def fit(examples: list[list[Tensor]], class_count: int, steps: int) -> Decoder:
    """Each example is a photo's features, and then its mask."""
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    decoder = Decoder(class_count)
    optimizer = torch.optim.AdamW(decoder.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, total_steps=steps, pct_start=0.1)
    for _ in progress(range(steps), "Learning", steps):
        crops = [random_crop(rng, examples[index]) for index in rng.integers(len(examples), size=BATCH)]
        *features, masks = map(torch.cat, zip(*crops, strict=True))
        optimizer.zero_grad()
        F.cross_entropy(decoder(features), masks.long(), ignore_index=UNLABELLED).backward()
        optimizer.step()
        schedule.step()
    return decoder.eval()


def main(
    labelled: Annotated[Path, typer.Argument(help="A data set with masks, in any format that `train` reads.")],
    out: Annotated[Path, typer.Argument(help="A new folder.")],
    photos: Annotated[list[Path], typer.Argument(help="Folders of photos to label.", exists=True, file_okay=False)],
    classes: Annotated[list[str] | None, typer.Option("--class", help="What one of its classes is: head=spike")] = None,
) -> None:
    require_unused(out)
    wanted = [photo for folder in photos for photo in images_in(folder)]
    if not wanted or len({photo.stem for photo in wanted}) < len(wanted):
        raise PerceptionError("the folders must hold photos, and no two of one name")
    dataset, encode = Dataset(DataSource(path=labelled, classes=parse_classes(classes)), "labels"), Encoder()

    examples = []
    for index in progress(range(len(dataset)), "Reading", len(dataset)):
        sample = dataset[index]
        labels = np.asarray(sample.labels)
        mask = np.where(labels < len(RICE_CLASSES), labels, UNLABELLED)  # A partial label teaches nothing here.
        mask = cv2.resize(mask, (CELLS * CELL_PX // 2,) * 2, interpolation=cv2.INTER_NEAREST)
        for turns in range(4):
            color, turned = (np.rot90(image, turns).copy() for image in (sample.frame.color, mask))
            examples.append([*encode(color), torch.from_numpy(turned)[None]])
    decoder = fit(examples, len(RICE_CLASSES), STEPS).requires_grad_(False)

    for name in ("color", "labels"):
        (out / name).mkdir(parents=True)
    for photo in progress(wanted, "Labelling", len(wanted)):
        color = read_color(photo)
        logits = F.interpolate(decoder(encode(color)), color.shape[:2], mode="bilinear")
        write_image(out / "color" / f"{photo.stem}.png", color)
        write_image(out / "labels" / f"{photo.stem}.png", logits[0].argmax(0).numpy().astype(np.uint8))
    print(f"{len(wanted)} model-labelled photos are in {out}")


if __name__ == "__main__":
    try:
        typer.run(main)
    except PerceptionError as error:
        sys.exit(f"error: {error}")

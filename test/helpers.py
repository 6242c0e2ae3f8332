"""Small hand-built scenes and messages, and the command as a user calls it."""

import json
import sys
from types import SimpleNamespace as Fields
from unittest import mock

import cv2
import numpy as np

from rgbd_perception.cli import main
from rgbd_perception.frame import Camera, RgbdFrame
from rgbd_perception.networks.cards import Checkpoint, read_card
from rgbd_perception.networks.checkpoint import load_network
from rgbd_perception.results import Tomatoes

CAMERA = Camera(960, 540, 540, 540, 479.5, 269.5)
RED, GREEN = (200, 40, 30), (50, 130, 40)


def command(*arguments):
    """Runs rgbd-perception in this process, and gives its exit code."""
    with mock.patch.object(sys, "argv", ["rgbd-perception", *map(str, arguments)]):
        try:
            main()
        except SystemExit as stop:
            return stop.code


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def read_labels(path):
    return cv2.imread(str(path), cv2.IMREAD_UNCHANGED)


def load(path):
    return load_network(Checkpoint.open(path, read_card(path).network))


def ball(centre, diameter=0.065, camera=CAMERA, wall=1.6):
    """A red ball before a green wall: colour, depth, and the ball's pixels."""
    rays = camera.rays(np.indices((camera.width, camera.height), np.float32).T).astype(float)
    a, b = (rays**2).sum(-1), rays @ centre
    root = b**2 - a * (np.dot(centre, centre) - diameter**2 / 4)
    skin = root > 0
    depth_m = np.where(skin, (b - np.sqrt(root.clip(0))) / a, wall).astype(np.float32)
    return np.where(skin[..., None], RED, GREEN).astype(np.uint8), depth_m, skin


def box_of(pixels):
    rows, columns = np.nonzero(pixels)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


def tomatoes(boxes, maturity=(0, 0, 1), occluded=0.02, **columns):
    count = len(boxes)
    maturities = np.broadcast_to(np.array(maturity, float), (count, 3))
    return Tomatoes(
        np.array(boxes, float).reshape(-1, 4), np.full(count, 0.9), maturities, np.full(count, occluded), **columns
    )


def blank_frame(stamp_ns=None):
    return RgbdFrame(np.zeros((540, 960, 3), np.uint8), stamp_ns=stamp_ns)


def header(stamp_ns=0, frame_id="camera"):
    return Fields(stamp=Fields(sec=stamp_ns // 10**9, nanosec=stamp_ns % 10**9), frame_id=frame_id)


def image_message(pixels, encoding, padding=0, big_endian=False, frame_id="camera"):
    ordered = pixels.astype(pixels.dtype.newbyteorder(">" if big_endian else "<"), order="C")
    rows = np.pad(ordered.reshape(len(pixels), -1).view(np.uint8), ((0, 0), (0, padding)), constant_values=77)
    layout = {"height": pixels.shape[0], "width": pixels.shape[1], "step": rows.shape[1], "is_bigendian": big_endian}
    return Fields(header=header(0, frame_id), encoding=encoding, data=rows.ravel(), **layout)


def info_message(camera=CAMERA, binning=0, roi=(0, 0, 0, 0)):
    return Fields(
        width=camera.width,
        height=camera.height,
        k=camera.matrix.ravel(),
        p=[500, 0, 470, 0, 0, 500, 260, 0, 0, 0, 1, 0],
        d=camera.distortion,
        distortion_model=camera.distortion_model,
        binning_x=binning,
        binning_y=binning,
        roi=Fields(**dict(zip(("x_offset", "y_offset", "width", "height"), roi, strict=True))),
    )

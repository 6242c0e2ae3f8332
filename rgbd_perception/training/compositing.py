"""What real photos lack, added to them: depth, leaves that hide a known share of a fruit, and glare."""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np

from rgbd_perception.frame import Camera, RgbdFrame
from rgbd_perception.results import OCCLUDED_ABOVE
from rgbd_perception.simulator.sensor import sense_depth, smooth_noise
from rgbd_perception.training.box_files import TOO_HIDDEN
from rgbd_perception.training.samples import Sample

FRUIT_M = 0.065
SURELY_HIDDEN, SURELY_CLEAR = 1.25 * OCCLUDED_ABOVE, 0.08
"""A labelled fruit may be a little hidden already, so covering a share between these leaves its flag in doubt."""


def _windows(sample: Sample) -> list[tuple[slice, slice]]:
    boxes = np.empty((0, 4)) if sample.fruit is None else sample.fruit.boxes_xyxy
    return [np.s_[int(y1) : int(np.ceil(y2)), int(x1) : int(np.ceil(x2))] for x1, y1, x2, y2 in boxes]


def with_depth(rng: np.random.Generator, sample: Sample) -> Sample:
    """What a Kinect might have measured: layers of foliage, deeper where it is dark, and a ball for each fruit."""
    frame, windows = sample.frame, _windows(sample)
    sides = [max(window.stop - window.start for window in each) for each in windows]
    range_m = rng.uniform(0.65, 1.2)
    focal_px = np.median(sides) * range_m / FRUIT_M if sides else 540.0
    cell_px = focal_px * rng.uniform(0.03, 0.12)
    light = cv2.GaussianBlur(frame.color.max(axis=2), (0, 0), 2) / np.float32(255)
    layers = 0.07 * np.round(smooth_noise(rng, frame.size, cell_px)) + 0.015 * smooth_noise(
        rng, frame.size, cell_px / 2
    )
    depth_m = (range_m + layers + rng.uniform(0.05, 0.5) * (0.7 - light)).clip(0.5).astype(np.float32)
    for row, (window, side) in enumerate(zip(windows, sides, strict=True) if sample.owners is not None else ()):
        assert sample.owners is not None
        skin = sample.owners[window] == row + 1
        y, x = (np.indices(skin.shape).T - np.array(skin.shape) / 2 + 0.5).T * 2 / side
        centre_m = np.clip(range_m * (np.median(sides) / side) ** 0.5, 0.56, 2)
        depth_m[window][skin] = (centre_m - centre_m * side / focal_px / 2 * np.sqrt((1 - x**2 - y**2).clip(0)))[skin]
    camera = Camera(*frame.size, focal_px, focal_px, frame.size[0] / 2, frame.size[1] / 2)
    return replace(sample, frame=replace(frame, depth_m=sense_depth(rng, depth_m, camera)))


def _leaf(rng: np.random.Generator, length_px: float) -> np.ndarray:
    """How much of each pixel of a square a toothed leaf, or a stalk, covers."""
    along = np.linspace(0, 1, 15)
    widths = np.sin(np.pi * along**0.75) * rng.uniform(0.14, 0.3) * rng.uniform(0.75, 1.2, (2, 15))
    if rng.uniform() < 0.2:
        widths[:] = rng.uniform(0.02, 0.06)
    midrib = along - 0.5 + 1j * rng.normal(0, 0.25) * (along - 0.5) ** 2
    outline = np.concatenate([midrib + 1j * widths[0], (midrib - 1j * widths[1])[::-1]])
    outline = (outline * np.exp(1j * rng.uniform(0, 2 * np.pi)) * 0.92 + 0.5 + 0.5j) * length_px
    cover = np.zeros((int(length_px), int(length_px)), np.uint8)
    cv2.fillPoly(cover, [(8 * outline.view(float).reshape(-1, 2)).astype(np.int32)], [255], cv2.LINE_AA, 3)
    return cv2.GaussianBlur(cover, (3, 3), rng.uniform(0.3, 1)) / np.float32(255)


def _foliage(rng: np.random.Generator, sample: Sample, side: int) -> np.ndarray | None:
    """Of some squares of the photo that show no fruit, the one most like a single leaf."""
    assert sample.owners is not None
    color, cut, best = sample.frame.color, min(side, 48, *sample.frame.size), None
    for left, top in rng.integers(0, np.subtract(sample.frame.size, cut) + 1, (10, 2)):
        window = np.s_[top : top + cut, left : left + cut]
        (red, green, blue), spread = (each.ravel() for each in cv2.meanStdDev(color[window]))
        leafiness = green - max(red, blue) - spread[1]
        if (
            green > 1.08 * red
            and green > 1.2 * blue
            and not sample.owners[window].any()
            and (best is None or leafiness > best[0])
        ):
            best = leafiness, window
    return best and cv2.resize(color[best[1]], (side, side))


def with_foliage(rng: np.random.Generator, sample: Sample, share: float) -> Sample:
    """Lays leaves, cut from the photo's own foliage, on or beside `share` of the fruit, and mends their labels."""
    fruit, owners, frame = sample.fruit, sample.owners, sample.frame
    if fruit is None or owners is None:
        return sample
    color, covered = frame.color.copy(), np.zeros(owners.shape, bool)
    depth_m = None if frame.depth_m is None else frame.depth_m.copy()
    for box in fruit.boxes_xyxy[rng.uniform(size=len(fruit.boxes_xyxy)) < share].reshape(-1, 2, 2):
        diameter = (box[1] - box[0]).max()
        side = int(diameter * rng.uniform(1, 2)) + 4
        pixels, cover = _foliage(rng, sample, side), _leaf(rng, side)
        angle = rng.uniform(0, 2 * np.pi)
        centre = box.mean(axis=0) + diameter * rng.uniform(0.2, 0.95) * np.array([np.cos(angle), np.sin(angle)])
        corner = (centre - side / 2).astype(int)
        (left, top), (right, bottom) = np.clip([corner, corner + side], 0, frame.size)
        if pixels is None or right <= left or bottom <= top:
            continue
        window = np.s_[top:bottom, left:right]
        part = np.s_[top - corner[1] : bottom - corner[1], left - corner[0] : right - corner[0]]
        color[window] = cv2.blendLinear(pixels[part], color[window], cover[part], 1 - cover[part])
        covered[window] |= cover[part] > 0.5
        if depth_m is not None and (known := depth_m[window][depth_m[window] > 0]).size:
            slope = rng.normal(0, 0.02) * np.linspace(-1, 1, right - left)
            np.copyto(depth_m[window], known.min() - rng.uniform(0.02, 0.08) + slope, "unsafe", cover[part] > 0.5)

    boxes, occluded, ignored = fruit.boxes_xyxy.copy(), fruit.occluded.copy(), fruit.ignored.copy()
    for row, window in enumerate(_windows(sample)):
        skin = owners[window] == row + 1
        if hidden := (skin & covered[window]).sum() / max(skin.sum(), 1):
            occluded[row] = (
                1
                if hidden > SURELY_HIDDEN or occluded[row] == 1
                else np.nan
                if hidden > SURELY_CLEAR
                else occluded[row]
            )
            ignored[row] |= hidden > TOO_HIDDEN - 0.1
            if not ignored[row]:
                x, y, width, height = cv2.boundingRect((skin & ~covered[window]).view(np.uint8))
                boxes[row] = np.add((x, y, x + width, y + height), 2 * (window[1].start, window[0].start))
    fruit = replace(fruit, boxes_xyxy=boxes, occluded=occluded, ignored=ignored)
    return Sample(RgbdFrame(color, depth_m, name=frame.name), fruit)


def _skins(sample: Sample) -> list[tuple[tuple[slice, slice], np.ndarray, np.ndarray]]:
    """For each fruit that is not tiny: its window, each pixel's place in it from -1 to 1, and how surely it is skin."""
    skins = []
    for window in _windows(sample):
        height, width = sample.frame.color[window].shape[:2]
        if min(height, width) >= 8:
            place = np.linspace(-1, 1, width) + 1j * np.linspace(-1, 1, height)[:, None]
            skins.append((window, place, np.clip((0.85 - np.abs(place)) * 6, 0, 1)))
    return skins


def with_glare(rng: np.random.Generator, sample: Sample, share: float) -> Sample:
    """Adds a highlight to `share` of the fruit, as white light."""
    color = sample.frame.color.copy()
    for window, place, skin in _skins(sample):
        if rng.uniform() < share:
            offset = (place - complex(*rng.uniform(-0.45, 0.45, 2))) * np.exp(1j * rng.uniform(0, np.pi))
            spread = rng.uniform(0.08, 0.4, 2)
            gleam = (
                rng.uniform(0.2, 0.9)
                * skin
                * np.exp(-((offset.real / spread[0]) ** 2) - (offset.imag / spread[1]) ** 2)
            )
            color[window] = cv2.convertScaleAbs(np.sqrt((color[window] / 255) ** 2 + gleam[..., None]), alpha=255)
    return replace(sample, frame=replace(sample.frame, color=color))


def without_glints(sample: Sample) -> np.ndarray:
    """The photo with narrow white peaks taken off its fruit: a rough, classical highlight removal."""
    color = sample.frame.color.copy()
    for window, _, skin in _skins(sample):
        size = max(skin.shape) // 6 * 2 + 1
        peaks = cv2.morphologyEx(color[window], cv2.MORPH_TOPHAT, np.ones((size, size), np.uint8))
        # A highlight lifts blue, a tomato's darkest channel, the most. A lit leaf or stalk lifts green, and stays.
        whiteness = np.clip((peaks[..., 2] - 0.7 * peaks[..., 1].astype(np.float32) - 2) / 8, 0, 1)
        color[window] = color[window] - peaks * (whiteness * skin)[..., None]
    return color

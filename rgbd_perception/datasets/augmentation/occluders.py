"""Leaves and other fruit, laid over the fruit of a photo so that they hide a known share of it."""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np

from rgbd_perception.datasets.formats.labels import TOO_HIDDEN
from rgbd_perception.datasets.samples import Sample, joined
from rgbd_perception.frame import RgbdFrame
from rgbd_perception.results import OCCLUDED_ABOVE

SURELY_HIDDEN, SURELY_CLEAR = 1.25 * OCCLUDED_ABOVE, 0.08
"""A labelled fruit may be a little hidden already, so covering a share between these leaves its flag in doubt."""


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


class _Collage:
    """A copy of a photo with outlined fruit, to lay things on."""

    def __init__(self, sample: Sample) -> None:
        assert sample.fruit is not None and sample.owners is not None
        self._sample, self._fruit, self._before = sample, sample.fruit, sample.owners
        self._color, self._owners = sample.frame.color.copy(), sample.owners.copy()
        self._depth_m = None if sample.frame.depth_m is None else sample.frame.depth_m.copy()

    def lay(
        self, rng: np.random.Generator, pixels: np.ndarray, cover: np.ndarray, corner: np.ndarray, owner: int = 0
    ) -> None:
        """In front of what is there. A leaf, whose `owner` is 0, is flat, and a fruit bulges."""
        (left, top), (right, bottom) = np.clip([corner, corner + cover.shape[::-1]], 0, self._sample.frame.size)
        if right <= left or bottom <= top:
            return
        window = np.s_[top:bottom, left:right]
        part = np.s_[top - corner[1] : bottom - corner[1], left - corner[0] : right - corner[0]]
        self._color[window] = cv2.blendLinear(pixels[part], self._color[window], cover[part], 1 - cover[part])
        self._owners[window][cover[part] > 0.5] = owner
        if self._depth_m is not None and (known := self._depth_m[window][self._depth_m[window] > 0]).size:
            relief = rng.normal(0, 0.02) * np.linspace(-1, 1, right - left)
            if owner:
                y, x = (np.linspace(-1, 1, side) ** 2 for side in cover.shape)
                relief = -0.03 * np.sqrt((1 - x - y[:, None]).clip(0))[part]
            nearer_m = known.min() - rng.uniform(0.02, 0.08) + relief
            np.copyto(self._depth_m[window], nearer_m, "unsafe", cover[part] > 0.5)

    def finished(self) -> Sample:
        """With the labels of the hidden fruit mended."""
        fruit = self._fruit
        boxes, occluded, ignored = fruit.boxes_xyxy.copy(), fruit.occluded.copy(), fruit.ignored.copy()
        for row, window in enumerate(self._sample.windows):
            skin, shown = self._before[window] == row + 1, self._owners[window] == row + 1
            if hidden := (skin & ~shown).sum() / max(skin.sum(), 1):
                # An unknown flag stays so: data that only ever said "occluded" would teach that all its fruit are.
                if hidden > SURELY_CLEAR and occluded[row] == 0:
                    occluded[row] = 1 if hidden > SURELY_HIDDEN else np.nan
                ignored[row] |= hidden > TOO_HIDDEN - 0.1
                if not ignored[row]:
                    x, y, width, height = cv2.boundingRect(shown.view(np.uint8))
                    boxes[row] = np.add((x, y, x + width, y + height), 2 * (window[1].start, window[0].start))
        frame = RgbdFrame(self._color, self._depth_m, name=self._sample.frame.name)
        return Sample(frame, replace(fruit, boxes_xyxy=boxes, occluded=occluded, ignored=ignored), owners=self._owners)


def _near(rng: np.random.Generator, box_xyxy: np.ndarray, nearest: float, farthest: float) -> np.ndarray:
    """A point that many diameters from the box's centre."""
    corners, angle = box_xyxy.reshape(2, 2), rng.uniform(0, 2 * np.pi)
    distance = (corners[1] - corners[0]).max() * rng.uniform(nearest, farthest)
    return corners.mean(axis=0) + distance * np.array([np.cos(angle), np.sin(angle)])


def with_foliage(rng: np.random.Generator, sample: Sample, share: float) -> Sample:
    """Lays leaves, cut from the photo's own foliage, on or beside `share` of the fruit."""
    if sample.fruit is None or sample.owners is None:
        return sample
    collage, boxes = _Collage(sample), sample.fruit.boxes_xyxy
    for box in boxes[rng.uniform(size=len(boxes)) < share]:
        side = int((box[2:] - box[:2]).max() * rng.uniform(1, 2)) + 4
        pixels, cover, centre = _foliage(rng, sample, side), _leaf(rng, side), _near(rng, box, 0.2, 0.95)
        if pixels is not None:
            collage.lay(rng, pixels, cover, (centre - side / 2).astype(int))
    return collage.finished()


def with_neighbour(rng: np.random.Generator, sample: Sample) -> Sample:
    """Lays a turned copy of one of the photo's whole fruit partly over a fruit, as in a dense truss."""
    fruit, owners = sample.fruit, sample.owners
    if fruit is None or owners is None or not len(whole := np.flatnonzero((fruit.occluded == 0) & ~fruit.ignored)):
        return sample
    row, behind = rng.choice(whole), rng.choice(fruit.boxes_xyxy)
    window = sample.windows[row]
    skin = (owners[window] == row + 1).astype(np.float32)
    scale = min((behind[2:] - behind[:2]).max() * rng.uniform(0.8, 1.3) / max(skin.shape), 1.3)
    side = int(1.3 * scale * max(skin.shape)) + 4
    turn = cv2.getRotationMatrix2D((skin.shape[1] / 2, skin.shape[0] / 2), rng.uniform(-60, 60), scale)
    turn[:, 2] += (side - np.array(skin.shape[::-1])) / 2
    pixels = cv2.warpAffine(sample.frame.color[window], turn, (side, side), borderMode=cv2.BORDER_REPLICATE)
    cover = cv2.GaussianBlur(cv2.warpAffine(skin, turn, (side, side)), (3, 3), rng.uniform(0.4, 1.2))
    corner = (_near(rng, behind, 0.4, 1.0) - side / 2).astype(int)
    x, y, width, height = cv2.boundingRect((cover > 0.5).view(np.uint8))
    box = np.array([[x, y], [x + width, y + height]], float) + corner
    if min(width, height) < 8 or (box != np.clip(box, 0, sample.frame.size)).any():
        return sample
    collage = _Collage(sample)
    collage.lay(rng, pixels, cover, corner, owner=len(fruit.ignored) + 1)
    sample = collage.finished()
    added = replace(fruit[[row]], boxes_xyxy=box.reshape(1, 4)).stems_turned(turn[:, :2] / scale)
    assert sample.fruit is not None
    return replace(sample, fruit=joined([sample.fruit, added]))

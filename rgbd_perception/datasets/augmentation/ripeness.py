"""Ripeness read from the hue of a fruit's skin, and fruit recoloured to another ripeness.

A label of three maturities says nothing of the order within each, and people draw its lines unevenly. Hue gives the
order, and the labels of the whole data set say where on it the lines lie.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from rgbd_perception.datasets.samples import Sample
from rgbd_perception.results import MATURITIES

HUES_DEG, HUE_RIPENESS = (-30, 2, 17, 52, 85, 130), (1, 1, 0.7, 0.3, 0, 0)
"""In daylight: deep red, light red, yellow and green. Hues are signed, so that pink lies beyond red."""
_HUE_DEG = (np.arange(256) * 360 / 256 + 90) % 360 - 90
"""Of each of OpenCV's 256 hues."""
_RIPENESS = np.interp(_HUE_DEG, HUES_DEG, HUE_RIPENESS)
_GREEN_TO_RED = _RIPENESS.argsort()
READ_QUANTILE = 0.7
"""Leaves, shade and a green shoulder pull a mean down. This orders ripe before half-ripe better on both real farms."""
LEAST_SKIN_PX = 30
CORE = 0.7
"""Only this much of a box's width is read, as an outline takes in some background."""
RECOLORED_SHARE = 0.25
RECOLORED_SPREAD_DEG = 14


def _skins(sample: Sample) -> Iterator[tuple[int, tuple[slice, slice], np.ndarray]]:
    """The row, window and mask of each fruit that is large enough to read."""
    for row, window in enumerate(sample.windows if sample.owners is not None else ()):
        assert sample.owners is not None
        skin = (sample.owners[window] == row + 1).view(np.uint8)
        if cv2.countNonZero(skin) >= LEAST_SKIN_PX:
            yield row, window, skin


def _hue_ripeness(hsv: np.ndarray, skin: np.ndarray) -> float:
    """Of the redder side of the skin's middle."""
    core = np.s_[tuple(slice(int(side * (1 - CORE) / 2), side - int(side * (1 - CORE) / 2)) for side in skin.shape)]
    counts = cv2.calcHist([hsv[core]], [0], skin[core], [256], [0, 256]).ravel()
    below = counts[_GREEN_TO_RED].cumsum()
    return float(_RIPENESS[_GREEN_TO_RED[below.searchsorted(READ_QUANTILE * below[-1])]]) if below[-1] else np.nan


class HueModel:
    """It is shown each photo of a data set with `see`, and then told to `fit`.

    The fit is two quantiles: the hues at which as many fruit fall in each maturity as the labels put there. Logistic
    regression in scikit-learn gives classes, but no order within them.
    """

    def __init__(self, cuts: tuple[float, float], overrules: bool = False) -> None:
        """If it `overrules`, hue decides each fruit's maturity, and the labels only place the lines."""
        self._overrules = overrules
        self._cuts = self._hue_cuts = cuts
        self._seen: list[tuple[float, int]] = []

    def see(self, sample: Sample) -> None:
        for row, window, skin in _skins(sample):
            assert sample.fruit is not None
            if sample.fruit.maturities[row].sum() == 1:
                hsv = cv2.cvtColor(sample.frame.color[window], cv2.COLOR_RGB2HSV_FULL)
                self._seen.append((_hue_ripeness(hsv, skin), int(sample.fruit.maturities[row].argmax())))

    def fit(self) -> None:
        """Data that lacks a maturity keeps the daylight scale."""
        by_hue, labels = np.reshape(self._seen, (-1, 2)).T
        counts = np.bincount(labels.astype(int), minlength=len(MATURITIES))
        if counts.all():
            self._hue_cuts = tuple(np.nanquantile(by_hue, counts.cumsum()[:-1] / counts.sum()))

    def labelled(self, rng: np.random.Generator, sample: Sample) -> Sample:
        """With each fruit's ripeness. Some are made riper or greener, and their maturity then follows that."""
        if sample.fruit is None:
            return sample
        color, maturities, ripeness = (
            sample.frame.color.copy(),
            sample.fruit.maturities.copy(),
            sample.fruit.ripeness.copy(),
        )
        for row, window, skin in _skins(sample):
            hsv = cv2.cvtColor(color[window], cv2.COLOR_RGB2HSV_FULL)
            ripeness[row] = self._ripeness(hsv, skin)
            if recolored := ripeness[row] > self._cuts[0] and rng.uniform() < RECOLORED_SHARE:
                turned = skin & (
                    _RIPENESS[hsv[..., 0].astype(np.intp)] > self._cuts[0] / 2
                )  # Not a leaf in front of it.
                shift_deg = max(rng.normal(RECOLORED_SPREAD_DEG / 2, RECOLORED_SPREAD_DEG), -RECOLORED_SPREAD_DEG)
                hsv[..., 0] += turned * np.uint8(round(shift_deg * 256 / 360) % 256)
                cover = cv2.blur(turned.astype(np.float32), (3, 3))
                color[window] = cv2.blendLinear(
                    cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB_FULL), color[window], cover, 1 - cover
                )
                ripeness[row] = self._ripeness(hsv, skin)
            if (recolored or self._overrules) and not np.isnan(ripeness[row]):
                maturities[row] = np.arange(len(MATURITIES)) == np.digitize(ripeness[row], self._cuts)
        fruit = replace(sample.fruit, maturities=maturities, ripeness=ripeness)
        return replace(sample, frame=replace(sample.frame, color=color), fruit=fruit)

    def _ripeness(self, hsv: np.ndarray, skin: np.ndarray) -> float:
        return float(np.interp(_hue_ripeness(hsv, skin), (0, *self._hue_cuts, 1), (0, *self._cuts, 1)))

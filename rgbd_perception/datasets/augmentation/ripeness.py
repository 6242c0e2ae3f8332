"""Maturity labels made from the hue of a fruit's skin.

People draw the lines between maturities unevenly, and a network learns each such slip by heart. A model of hues alone
cannot, so it says what the labels mean on the whole, also for hues that no photo has.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np
import torch
from scipy.special import softmax

from rgbd_perception.datasets.samples import Sample
from rgbd_perception.errors import PerceptionError
from rgbd_perception.results import MATURITIES

RED = 43
"""Hues are turned so that pure red is here, out of 256. Pink is then below it, and not beyond blue."""
QUANTILES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
HUE_SPREAD = 5
LEAST_SKIN_PX = 30
RELABELLED, RECOLORED = 0.7, 0.35
"""The shares of the fruit that get the model's label, and that get another hue before it."""


def _skins(sample: Sample) -> Iterator[tuple[int, tuple[slice, slice], np.ndarray]]:
    """The row, window and mask of each fruit that has one maturity."""
    if sample.fruit is not None and sample.owners is not None:
        for row, window in enumerate(sample.windows):
            skin = (sample.owners[window] == row + 1).view(np.uint8)
            if sample.fruit.maturities[row].sum() == 1 and cv2.countNonZero(skin) >= LEAST_SKIN_PX:
                yield row, window, skin


def _looks(hsv: np.ndarray, skin: np.ndarray) -> np.ndarray:
    """Quantiles of a skin's hue, from pink to green, then its mean saturation and value, and a constant."""
    counts = np.roll(cv2.calcHist([hsv], [0], skin, [256], [0, 256]).ravel(), RED).cumsum()
    hues = np.searchsorted(counts, counts[-1] * QUANTILES).clip(30, 115)
    return np.concatenate([(hues - 65) / 20, np.array(cv2.mean(hsv, skin)[1:3]) / 64 - 2, [1]])


class HueModel:
    """Logistic regression. It is shown each photo of a data set with `see`, and then told to `fit`."""

    def __init__(self, name: object) -> None:
        self._name = name
        self._seen: list[tuple[np.ndarray, int]] = []

    def see(self, sample: Sample) -> None:
        color = sample.frame.color if sample.clean is None else sample.clean  # As the detector will see it.
        for row, window, skin in _skins(sample):
            assert sample.fruit is not None
            hsv = cv2.cvtColor(color[window], cv2.COLOR_RGB2HSV_FULL)
            self._seen.append((_looks(hsv, skin), int(sample.fruit.maturities[row].argmax())))

    def fit(self) -> None:
        if len({label for _, label in self._seen}) < len(MATURITIES):
            raise PerceptionError(f"maturity_by_hue needs photos with fruit of each maturity, which {self._name} lacks")
        looks, labels = (torch.tensor(np.array(column)) for column in zip(*self._seen, strict=True))
        weights = looks.new_zeros(looks.shape[1], len(MATURITIES), requires_grad=True)
        optimizer = torch.optim.LBFGS([weights], max_iter=200, line_search_fn="strong_wolfe")

        def loss() -> torch.Tensor:
            optimizer.zero_grad()
            value = torch.nn.functional.cross_entropy(looks @ weights, labels) + 2e-5 * weights.square().sum()
            value.backward()
            return value

        optimizer.step(loss)
        self._weights = weights.detach().numpy()

    def relabelled(self, rng: np.random.Generator, sample: Sample) -> Sample:
        """Some fruit a little riper or greener, and most with a label drawn by the model's odds."""
        if sample.fruit is None:
            return sample
        color, maturities = sample.frame.color.copy(), sample.fruit.maturities.copy()
        for row, window, skin in _skins(sample):
            if (chance := rng.uniform()) < RELABELLED:
                hsv = cv2.cvtColor(color[window], cv2.COLOR_RGB2HSV_FULL)
                if chance < RECOLORED:
                    hsv[..., 0] += np.uint8(round(rng.normal(0, HUE_SPREAD)) % 256)
                    cover = cv2.blur(skin.astype(np.float32), (3, 3))
                    shifted = cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB_FULL)
                    color[window] = cv2.blendLinear(shifted, color[window], cover, 1 - cover)
                maturities[row] = rng.multinomial(1, softmax(_looks(hsv, skin) @ self._weights))
        return replace(
            sample, frame=replace(sample.frame, color=color), fruit=replace(sample.fruit, maturities=maturities)
        )

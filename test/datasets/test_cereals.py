from types import SimpleNamespace

import numpy as np
import pytest

from rgbd_perception.datasets.augmentation.cereals import ripen, with_windrow
from rgbd_perception.datasets.samples import Sample
from rgbd_perception.datasets.source import DataSource
from rgbd_perception.frame import RgbdFrame
from rgbd_perception.training.tasks.segmentation import Segmentation


@pytest.mark.parametrize("seed", range(5))
def test_ripening_turns_green_towards_gold_and_keeps_shade_darker(seed):
    color = np.array([[[20, 40, 15], [80, 160, 60]]], np.uint8)
    shade, leaf = ripen(np.random.default_rng(seed), color, np.ones((1, 2), bool))[0].astype(int)
    assert leaf[0] / leaf[1] > 0.7 and leaf[2] < leaf[0]
    assert (shade < leaf).all()


def test_the_ground_mostly_keeps_its_colour():
    color, plants = np.full((8, 8, 3), (80, 160, 60), np.uint8), np.arange(64).reshape(8, 8) < 32
    ripe = np.array([ripen(np.random.default_rng(seed), color, plants) for seed in range(20)])
    assert (ripe[:, 0, 0] != color[0, 0]).any(axis=1).all()
    assert 10 < (ripe[:, 7, 0] == color[7, 0]).all(axis=1).sum() < 20


@pytest.mark.parametrize("seed", range(5))
def test_a_windrow_is_a_bright_band_that_leaves_the_rest_as_it_was(seed):
    color, covered = with_windrow(np.random.default_rng(seed), np.full((160, 160, 3), 20, np.uint8))
    assert 0.03 < covered.mean() < 0.6
    assert color[covered].mean() > 60 and np.median(color[~covered]) == 20


def test_a_windrow_is_taught_as_anything_but_spike_and_without_depth():
    dataset = SimpleNamespace(source=DataSource(path="any", windrows=1), allowed=np.ones((256, 3), bool))
    dataset.allowed[:3] = np.eye(3)
    frame = RgbdFrame(np.zeros((64, 64, 3), np.uint8), np.ones((64, 64), np.float32))
    item = Segmentation.prepare(np.random.default_rng(0), Sample(frame, labels=np.ones((64, 64), np.uint8)), dataset)
    assert item["allowed"][np.unique(item["labels"])].tolist() == [[False, True, False], [True, False, True]]
    assert not item["depth_m"].any() and dataset.allowed[3:].all()

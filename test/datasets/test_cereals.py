import numpy as np
import pytest

from rgbd_perception.datasets.augmentation.cereals import ripen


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

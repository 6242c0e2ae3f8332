import numpy as np
import pytest

from rgbd_perception.datasets.augmentation.cereals import ripen


@pytest.mark.parametrize("seed", range(5))
def test_ripening_turns_green_towards_gold_and_keeps_shade_darker(seed):
    shade, leaf = ripen(np.random.default_rng(seed), np.array([[[20, 40, 15], [80, 160, 60]]], np.uint8))[0].astype(int)
    assert leaf[0] / leaf[1] > 0.7 and leaf[2] < leaf[0]
    assert (shade < leaf).all()

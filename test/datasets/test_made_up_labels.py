import cv2
import numpy as np
import pytest
from helpers import box_of

from rgbd_perception.datasets.augmentation.occluders import with_foliage, with_neighbour
from rgbd_perception.datasets.augmentation.ripeness import HueModel
from rgbd_perception.datasets.samples import FruitLabels, Sample
from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import RgbdFrame


def one_fruit(skin=(220, 0, 0), maturity=(True, True, True)):
    color, owners = np.full((160, 200, 3), (40, 140, 30), np.uint8), np.zeros((160, 200), np.uint16)
    cv2.circle(owners, (100, 80), 25, 1, cv2.FILLED)
    color[owners == 1] = skin
    fruit = FruitLabels(np.array([box_of(owners)], float), np.array([maturity]), np.zeros(1), np.zeros(1, bool))
    return Sample(RgbdFrame(color, np.ones((160, 200), np.float32)), fruit, owners=owners)


def flag(hidden):
    return 1 if hidden > 0.25 else np.nan if hidden > 0.08 else 0


@pytest.mark.parametrize("seed", range(10))
def test_a_leaf_laid_over_a_fruit_mends_its_box_and_flag(seed):
    before = one_fruit()
    sample = with_foliage(np.random.default_rng(seed), before, share=1)
    showing = sample.frame.color[..., 0] >= 130
    np.testing.assert_allclose(sample.fruit.boxes_xyxy[0], box_of(showing), atol=1)
    np.testing.assert_array_equal(sample.fruit.occluded, [flag(1 - showing.sum() / before.owners.sum())])


@pytest.mark.parametrize("seed", range(10))
def test_a_fruit_laid_over_another_is_labelled_and_nearer(seed):
    before = one_fruit(maturity=(False, False, True))
    sample = with_neighbour(np.random.default_rng(seed), before)
    behind, front = sample.owners == 1, sample.owners == 2
    assert np.mean((sample.frame.color[..., 0] >= 130) != (behind | front)) < 0.003
    assert np.array_equal(sample.frame.depth_m < 0.99, front)
    assert sample.fruit.boxes_xyxy[1].tolist() == box_of(front)
    assert sample.fruit.ignored[0] or sample.fruit.boxes_xyxy[0].tolist() == box_of(behind)
    np.testing.assert_array_equal(sample.fruit.occluded, [flag(1 - behind.sum() / before.owners.sum()), 0])
    assert sample.fruit.maturities[:, 2].all() and before.owners.max() == 1


def test_hues_overrule_a_slip_of_the_labeller_but_no_partial_label():
    model, labels = HueModel("mine"), np.eye(3, dtype=bool)
    for skin, label in zip([(120, 200, 40), (230, 150, 40), (220, 20, 40)], labels, strict=True):
        with pytest.raises(PerceptionError, match="which mine lacks"):
            model.fit()
        model.see(one_fruit(skin, label))
    model.fit()
    rng, slip, partial = np.random.default_rng(0), one_fruit((120, 200, 40), labels[2]), one_fruit()
    drawn = [model.relabelled(rng, slip) for _ in range(100)]
    assert np.mean([each.fruit.maturities[0] for each in drawn], 0) == pytest.approx([0.7, 0, 0.3], abs=0.12)
    assert all((each.frame.color[:40] == slip.frame.color[:40]).all() for each in drawn)
    assert all(model.relabelled(rng, partial).fruit.maturities.all() for _ in range(10))

import cv2
import numpy as np
import pytest
from helpers import box_of

from rgbd_perception.datasets.augmentation import distractors
from rgbd_perception.datasets.augmentation.crops import framed_crop, random_crop, turned
from rgbd_perception.datasets.augmentation.light import LIGHTS, Shooting
from rgbd_perception.datasets.augmentation.occluders import with_foliage, with_neighbour
from rgbd_perception.datasets.augmentation.ripeness import HueModel
from rgbd_perception.datasets.augmentation.small_fruit import with_truss
from rgbd_perception.datasets.formats.labels import Box
from rgbd_perception.datasets.samples import FruitLabels, Sample
from rgbd_perception.datasets.stems import StemLabels, along_rays
from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import RgbdFrame


def one_fruit(skin=(220, 0, 0), maturity=(True, True, True)):
    color, owners = np.full((160, 200, 3), (40, 140, 30), np.uint8), np.zeros((160, 200), np.uint16)
    cv2.circle(owners, (100, 80), 25, 1, cv2.FILLED)
    color[owners == 1] = skin
    columns = np.array(box_of(owners), float), maturity, 0.0, False, np.nan, (0.0, -1.0, 0.0)
    fruit = FruitLabels(*(np.array([column]) for column in columns))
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


def test_hue_orders_fruit_and_the_labels_place_the_cuts():
    skins = [(120, 200, 40), (220, 200, 40), (230, 150, 40), (230, 110, 40), (220, 20, 40)]
    model, rng = HueModel((0.3, 0.7)), np.random.default_rng(0)
    for skin, label in zip(skins, (0, 0, 1, 2, 2), strict=True):  # This farm calls orange mature.
        model.see(one_fruit(skin, np.eye(3, dtype=bool)[label]))
    model.fit()
    ripeness = [np.median([model.labelled(rng, one_fruit(skin)).fruit.ripeness for _ in range(15)]) for skin in skins]
    assert ripeness == sorted(ripeness) and np.digitize(ripeness, (0.3, 0.7)).tolist() == [0, 0, 1, 2, 2]


@pytest.mark.parametrize(("overrules", "maturity"), [(False, 2), (True, 0)])
def test_hue_overrules_a_label_only_if_asked(overrules, maturity):
    green = one_fruit((120, 200, 40), (False, False, True))
    assert (
        HueModel((0.3, 0.7), overrules).labelled(np.random.default_rng(0), green).fruit.maturities.argmax() == maturity
    )


def test_a_leaf_over_half_of_a_red_fruit_does_not_make_it_less_ripe():
    fruit = one_fruit()
    fruit.frame.color[:, 100:] = 40, 140, 30
    assert HueModel((0.3, 0.7)).labelled(np.random.default_rng(0), fruit).fruit.ripeness == 1


def test_a_recoloured_fruit_gets_the_label_of_its_hue_and_nothing_else_changes():
    before, rng = one_fruit(maturity=(False, False, True)), np.random.default_rng(0)
    drawn = [HueModel((0.3, 0.7)).labelled(rng, before) for _ in range(40)]
    changed = [each for each in drawn if each.frame.color[80, 100, 1] > 40]
    assert changed and all(each.fruit.ripeness < 0.9 for each in changed)
    labels = [each.fruit.maturities[0].nonzero()[0].tolist() for each in changed]
    assert labels == [np.digitize(each.fruit.ripeness, (0.3, 0.7)).tolist() for each in changed] and [1] in labels
    assert all((each.frame.color[:50] == before.frame.color[:50]).all() for each in drawn)


@pytest.mark.parametrize("seed", range(12))
def test_a_stem_label_follows_its_calyx_through_mirrors_and_turns(seed):
    rng, before = np.random.default_rng(seed), one_fruit()
    cv2.circle(before.frame.color, (112, 64), 4, (0, 0, 255), cv2.FILLED)
    before.fruit.stems[0] = 0.6, -0.8, 0
    crop = turned(random_crop(rng, lambda: (before, 1.0), 128), seed % 4)
    calyx = np.argwhere(crop.frame.color[..., 2] > 200).mean(axis=0)[::-1] - crop.fruit.boxes_xyxy[0].reshape(
        2, 2
    ).mean(0)
    assert calyx @ crop.fruit.stems[0, :2] / np.linalg.norm(calyx) > 0.95


@pytest.mark.parametrize("seed", range(8))
def test_boxes_stay_on_their_fruit_in_plain_surroundings_that_have_no_depth(seed):
    crop = framed_crop(np.random.default_rng(seed), lambda: (one_fruit(), 0.5), 96)
    ground, boxed = crop.frame.depth_m == 0, np.zeros((96, 96), bool)
    for x1, y1, x2, y2 in crop.fruit.boxes_xyxy:
        boxed[int(y1) : int(y2) + 1, int(x1) : int(x2) + 1] = True
    skin = (crop.frame.color == (220, 0, 0)).all(axis=2)
    assert 0.25 < ground.mean() < 0.9 and len(np.unique(crop.frame.color[ground], axis=0)) == 1
    assert skin.any() and boxed[skin].all()


def test_stem_labels_go_to_the_nearest_fruit_and_are_seen_along_its_ray(tmp_path):
    (tmp_path / "stems.csv").write_text("photo,x,y,degrees\r\na.jpg,52,8,90\r\n", "utf-8-sig")
    boxes = [Box("mature", (0, 0, 20, 20)), Box("mature", (40, 0, 60, 20))]
    stems = StemLabels(tmp_path / "stems.csv").of(tmp_path / "a.jpg", boxes, None)
    np.testing.assert_allclose(stems, [[np.nan] * 3, [0.85, 0, np.nan]], atol=1e-9)
    turned_to_the_right = along_rays(np.array([[1.0, 0, 0], [0, 1, 0]]), np.array([[1.0, 0, 1]] * 2))
    np.testing.assert_allclose(turned_to_the_right, [[0.5**0.5, 0, 0.5**0.5], [0, 1, 0]], atol=1e-9)
    (tmp_path / "stems.csv").write_text("photo;x;y;degrees\na.jpg;52;8;90\n")
    with pytest.raises(PerceptionError, match="parted by commas"):
        StemLabels(tmp_path / "stems.csv")


def test_lamps_and_motion_act_on_linear_light():
    rng, grey = np.random.default_rng(0), np.full((8, 40, 3), 128, np.uint8)  # 21.6% of white's light.
    assert np.array_equal(Shooting().apply(rng, grey), grey)
    assert LIGHTS["sodium"].apply(rng, grey)[0, 0].tolist() == [149, 125, 66]
    grey[:, ::2], grey[:, 1::2] = 0, 255
    assert LIGHTS["blur"].apply(rng, grey)[4, 10:30].mean() == pytest.approx(188, abs=1)  # Half of white's light.


@pytest.mark.parametrize("seed", range(8))
def test_a_made_up_thing_never_hides_a_fruit(seed):
    rng, before = np.random.default_rng(seed), one_fruit()
    after = distractors.with_patch(
        rng,
        before,
        (distractors.sign, distractors.lamp, distractors.blossoms, distractors.lettering)[seed % 4](rng, 40),
    )
    changed = (after.frame.color != before.frame.color).any(axis=2)
    assert changed.any() and not changed[before.owners == 1].any()


def test_each_fruit_of_a_made_up_truss_has_its_box_and_maturity():
    before, rng = one_fruit(maturity=(False, False, True)), np.random.default_rng(0)
    drawn = [each for _ in range(30) if len((each := with_truss(rng, before)).fruit.ignored) > 1]
    assert drawn
    for sample in drawn:
        red = (sample.frame.color[..., 0] > 170) & (sample.frame.color[..., 1] < 90)
        assert all(red[window].mean() > 0.25 for window in sample.windows)
        assert (sample.fruit.maturities == (False, False, True)).all()

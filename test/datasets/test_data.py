import numpy as np
import pytest
from helpers import box_of

from rgbd_perception.datasets.augmentation.crops import random_crop, turned
from rgbd_perception.datasets.dataset import Dataset
from rgbd_perception.datasets.samples import FruitLabels, Sample
from rgbd_perception.datasets.source import DataSource
from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import RgbdFrame
from rgbd_perception.image_files import write_image

PHOTO = np.zeros((50, 100, 3), np.uint8)


def test_photos_without_labels_are_not_taken_for_empty(tmp_path):
    write_image(tmp_path / "a.jpg", PHOTO)
    with pytest.raises(PerceptionError, match="has no box labels"):
        Dataset(DataSource(path=tmp_path), "fruit")
    write_image(tmp_path / "poor_1.jpg", PHOTO)
    assert len(Dataset(DataSource(path=tmp_path, empty=True, exclude=["poor_*"]), "fruit")) == 1
    assert len(Dataset(DataSource(path=tmp_path, empty=True), "fruit")[0].fruit.boxes_xyxy) == 0


def test_mask_values_mean_what_the_recipe_says(tmp_path):
    write_image(tmp_path / "color/a.png", PHOTO[:1, :3])
    write_image(tmp_path / "labels/a.png", np.array([[0, 1, 255]], np.uint8))
    (tmp_path / "classes.txt").write_text("other\nspike\n")
    dataset = Dataset(DataSource(path=tmp_path, classes={"other": ["background", "straw"]}), "labels")
    assert dataset.allowed[dataset[0].labels[0]].tolist() == [[1, 0, 1], [0, 1, 0], [1, 1, 1]]
    write_image(tmp_path / "labels/a.png", np.array([[0, 1, 2]], np.uint8))
    with pytest.raises(PerceptionError, match="holds the value 2"):
        dataset[0]


@pytest.mark.parametrize("seed", range(25))
def test_labels_follow_their_pixels_through_a_crop(seed):
    rng = np.random.default_rng(seed)
    color = np.full((120, 200, 3), 20, np.uint8)
    color[30:70, 50:110] = 255
    inside = color[..., 0] == 255
    boxes, unknown = np.array([box_of(inside)], float), np.full((1, 3), np.nan)
    fruit = FruitLabels(boxes, np.ones((1, 3), bool), np.zeros(1), np.zeros(1, bool), unknown[:, 0], unknown)
    sample = Sample(RgbdFrame(color, 1.0 + inside), fruit, np.uint8(1) + inside)
    crop = turned(random_crop(rng, lambda: (sample, rng.uniform(0.3, 2)), 96), seed % 4)
    boxed = np.zeros((96, 96), bool)
    for x1, y1, x2, y2 in crop.fruit.boxes_xyxy.round().astype(int):
        boxed[y1:y2, x1:x2] = True
    assert crop.labels.all()  # Nothing is padding.
    for pixels in (crop.frame.color[..., 0] > 137, crop.frame.depth_m == 2, crop.labels == 2):
        assert np.mean(pixels != boxed) < 0.02


def test_green_is_straw_only_where_the_label_allows_it(tmp_path):
    write_image(
        tmp_path / "color/a.png", np.array([[(60, 150, 50), (60, 150, 50), (120, 90, 60), (5, 30, 5)]], np.uint8)
    )
    write_image(tmp_path / "labels/a.png", np.array([[0, 1, 0, 0]], np.uint8))
    source = DataSource(path=tmp_path, classes={"background": ["background", "straw"]}, green_is_straw=True)
    dataset = Dataset(source, "labels")
    assert dataset.allowed[dataset[0].labels[0]].tolist() == [[0, 0, 1], [0, 1, 0], [1, 0, 1], [1, 0, 1]]

import json

import numpy as np
import pytest
from helpers import box_of

from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import RgbdFrame
from rgbd_perception.sources.image_files import write_image
from rgbd_perception.training.crops import random_crop
from rgbd_perception.training.dataset import Dataset, FruitLabels, Sample
from rgbd_perception.training.recipe import DataSource

PHOTO = np.zeros((50, 100, 3), np.uint8)


def coco(folder):
    write_image(folder / "train/a.jpg", PHOTO)
    labels = {
        "images": [{"id": 7, "file_name": "a.jpg"}],
        "categories": [{"id": 4, "name": "red"}],
        "annotations": [{"image_id": 7, "category_id": 4, "bbox": [10, 20, 30, 10]}],
    }
    (folder / "train.json").write_text(json.dumps(labels), encoding="utf-8-sig")
    return folder / "train.json"


def voc(folder):
    write_image(folder / "JPEGImages/a.jpg", PHOTO)
    (folder / "Annotations").mkdir()
    box = "<bndbox><xmin>10</xmin><ymin>20</ymin><xmax>40</xmax><ymax>30</ymax></bndbox>"
    (folder / "Annotations/a.xml").write_text(f"<a><object><name>red</name><occluded>0</occluded>{box}</object></a>")
    return folder


def yolo(folder):
    write_image(folder / "images/train/a.jpg", PHOTO)
    (folder / "labels/train").mkdir(parents=True)
    (folder / "labels/train/a.txt").write_bytes(b"1 0.25 0.5 0.3 0.2\r\n\r\n")
    (folder / "data.yaml").write_text("train: images/train\nnames: [green, red]")
    return folder / "data.yaml"


@pytest.mark.parametrize("write", [coco, voc, yolo])
def test_each_format_gives_the_same_label(write, tmp_path):
    path = write(tmp_path)
    fruit = Dataset(DataSource(path=path, classes={"red": ["semi_mature", "mature"]}), "fruit")[0].fruit
    np.testing.assert_allclose(fruit.boxes_xyxy, [[10, 20, 40, 30]])
    assert fruit.maturities.tolist() == [[False, True, True]]
    assert np.isnan(fruit.occluded).all()
    with pytest.raises(PerceptionError, match="has the class 'red': map it"):
        Dataset(DataSource(path=path), "fruit")


def test_photos_without_labels_are_not_taken_for_empty(tmp_path):
    write_image(tmp_path / "a.jpg", PHOTO)
    with pytest.raises(PerceptionError, match=r"a\.jpg has no box labels"):
        Dataset(DataSource(path=tmp_path), "fruit")
    assert len(Dataset(DataSource(path=tmp_path, empty=True), "fruit")[0].fruit.boxes_xyxy) == 0


def test_mask_values_mean_what_the_recipe_says(tmp_path):
    write_image(tmp_path / "color/a.png", PHOTO[:1, :3])
    write_image(tmp_path / "labels/a.png", np.array([[0, 1, 255]], np.uint8))
    (tmp_path / "classes.txt").write_text("other\nspike\n")
    dataset = Dataset(DataSource(path=tmp_path, classes={"other": ["background", "straw"]}), "allowed")
    assert dataset[0].allowed.tolist() == [[0b101, 0b010, 0b111]]
    write_image(tmp_path / "labels/a.png", np.array([[0, 1, 2]], np.uint8))
    with pytest.raises(PerceptionError, match="holds the value 2"):
        dataset[0]


@pytest.mark.parametrize("seed", range(25))
def test_labels_follow_their_pixels_through_a_crop(seed):
    rng = np.random.default_rng(seed)
    color = np.full((120, 200, 3), 20, np.uint8)
    color[30:70, 50:110] = 255
    inside = color[..., 0] == 255
    fruit = FruitLabels(np.array([box_of(inside)], float), np.ones((1, 3), bool), np.zeros(1), np.zeros(1, bool))
    sample = Sample(RgbdFrame(color, 1.0 + inside), fruit, np.uint8(1) + inside)
    crop = random_crop(rng, lambda: (sample, rng.uniform(0.3, 2)), 96)
    boxed = np.zeros((96, 96), bool)
    for x1, y1, x2, y2 in crop.fruit.boxes_xyxy.round().astype(int):
        boxed[y1:y2, x1:x2] = True
    assert crop.allowed.all()  # Nothing is padding.
    for pixels in (crop.frame.color[..., 0] > 137, crop.frame.depth_m == 2, crop.allowed == 2):
        assert np.mean(pixels != boxed) < 0.02


@pytest.mark.parametrize(("degrees", "occluded"), [(360, 0), (215, np.nan), (150, 1)])
def test_a_polygon_tells_occlusion_where_it_is_clear(degrees, occluded, tmp_path):
    path = coco(tmp_path)
    labels = json.loads(path.read_bytes())
    angles = np.radians(np.linspace(0, degrees, 30))
    labels["annotations"][0]["segmentation"] = [
        (25 + 20 * np.column_stack([np.cos(angles), np.sin(angles)])).ravel().tolist()
    ]
    path.write_text(json.dumps(labels))
    fruit = Dataset(DataSource(path=path, classes={"red": ["mature"]}), "fruit")[0].fruit
    np.testing.assert_array_equal(fruit.occluded, [occluded])


def test_green_is_straw_only_where_the_label_allows_it(tmp_path):
    write_image(
        tmp_path / "color/a.png", np.array([[(60, 150, 50), (60, 150, 50), (120, 90, 60), (5, 30, 5)]], np.uint8)
    )
    write_image(tmp_path / "labels/a.png", np.array([[0, 1, 0, 0]], np.uint8))
    source = DataSource(path=tmp_path, classes={"background": ["background", "straw"]}, green_is_straw=True)
    assert Dataset(source, "allowed")[0].allowed.tolist() == [[0b100, 0b010, 0b101, 0b101]]

import json
from functools import partial

import numpy as np
import pytest
from helpers import box_of, command
from PIL import Image

from rgbd_perception.datasets.augmentation.crops import random_crop, turned
from rgbd_perception.datasets.dataset import Dataset
from rgbd_perception.datasets.samples import FruitLabels, Sample
from rgbd_perception.datasets.source import DataSource
from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import RgbdFrame
from rgbd_perception.image_files import write_image

PHOTO = np.zeros((50, 100, 3), np.uint8)


def coco(folder, file="train.json", photo="train/a.jpg", name="a.jpg", **label):
    write_image(folder / photo, PHOTO)
    labels = {
        "images": [{"id": 7, "file_name": name, "width": 100, "height": 50}],
        "categories": [{"id": 0, "name": "my project"}, {"id": 4, "name": "red"}],
        "annotations": [{"image_id": 7, "category_id": 4, "bbox": [10, 20, 30, 10], **label}],
    }
    return save(folder / file, json.dumps(labels))


def voc(folder, photos="JPEGImages", labels="Annotations"):
    write_image(folder / photos / "a.jpg", PHOTO)
    box = "<bndbox><xmin>10</xmin><ymin>20</ymin><xmax>40</xmax><ymax>30</ymax></bndbox>"
    save(folder / labels / "a.xml", f"<a><object><name>red</name><occluded>0</occluded>{box}</object></a>")
    return folder


def yolo(folder, photos="images/train", index="train: images/train", line="1 0.25 0.5 0.3 0.2", names=None):
    write_image(folder / photos / "a.jpg", PHOTO)
    save(folder / photos.replace("images", "labels") / "a.txt", f"{line}\n\n")
    save(folder / "train.txt", "data/images/train/a.jpg\n")
    if names:
        return save(folder / names, "green\nred\n").parent
    return save(folder / "data.yaml", f"{index}\nnames: [green, red]")


def save(path, text):
    """As Windows does."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    return path


EXPORTS = {
    "coco": coco,
    "cvat coco": partial(
        coco, file="annotations/instances_default.json", photo="images/default/a.jpg", attributes={"occluded": False}
    ),
    "roboflow coco": partial(coco, file="train/_annotations.coco.json"),
    "label studio coco": partial(coco, file="result.json", photo="images/a.jpg", name="..\\media\\upload\\3\\a.jpg"),
    "voc": voc,
    "roboflow voc": partial(voc, photos="", labels=""),
    "label studio voc": partial(voc, photos="images"),
    "yolo": yolo,
    "yolo polygon": partial(yolo, line="1 0.1 0.4 0.4 0.4 0.4 0.6 0.1 0.6"),
    "roboflow yolo": partial(yolo, photos="train/images", index="train: ../train/images"),
    "cvat ultralytics": partial(yolo, index="path: .\ntrain: train.txt"),
    "cvat yolo": partial(yolo, photos="obj_train_data", names="obj.names"),
    "label studio yolo": partial(yolo, photos="images", names="classes.txt"),
}
RED = {"red": ["semi_mature", "mature"]}


@pytest.mark.parametrize("export", EXPORTS)
def test_each_export_gives_the_same_label(export, tmp_path):
    path = EXPORTS[export](tmp_path)
    fruit = Dataset(DataSource(path=path, classes=RED), "fruit")[0].fruit
    np.testing.assert_allclose(fruit.boxes_xyxy, [[10, 20, 40, 30]], atol=1e-4)
    assert fruit.maturities.tolist() == [[False, True, True]]
    assert np.isnan(fruit.occluded).all()
    with pytest.raises(PerceptionError, match="has the class 'red': map it"):
        Dataset(DataSource(path=path), "fruit")


@pytest.mark.parametrize(("stored", "orientation"), [((100, 50), 6), ((50, 100), 6), ((100, 50), 1)])
def test_labels_meet_a_phone_photo_as_their_tool_showed_it(stored, orientation, tmp_path):
    path, exif = coco(tmp_path), Image.Exif()
    exif[0x0112] = orientation
    Image.new("RGB", stored).save(tmp_path / "train/a.jpg", exif=exif)
    assert Dataset(DataSource(path=path, classes=RED), "fruit")[0].frame.size == (100, 50)


@pytest.mark.parametrize(
    ("write", "spoil", "message"),
    [
        (coco, lambda f: write_image(f / "train/a.jpg", PHOTO[:25, :50]), "was labelled at"),
        (coco, lambda f: (f / "train/a.jpg").unlink(), "lists a.jpg"),
        (partial(coco, bbox=[200, 20, 30, 10]), None, "a box that is empty or outside"),
        (partial(yolo, line="1 25 25 30 10"), None, "a box that is empty or outside"),
        (partial(yolo, line="1 0,25 0,5 0,3 0,2"), None, r"a\.txt cannot be read"),
        (partial(yolo, line="7 0.25 0.5 0.3 0.2"), None, r"a\.txt cannot be read"),
        (voc, lambda f: (f / "Annotations/a.xml").write_text("<a>"), r"a\.xml cannot be read"),
        (voc, lambda f: (f / "Annotations/a.xml").unlink(), "has no label file"),
    ],
)
def test_a_bad_label_names_its_file(write, spoil, message, tmp_path):
    path = write(tmp_path)
    if spoil:
        spoil(tmp_path)
    dataset = Dataset(DataSource(path=path, classes=RED), "fruit")
    with pytest.raises(PerceptionError, match=message):
        dataset[0]


def test_evaluate_never_takes_yolos_training_images_by_itself(tmp_path, capsys):
    assert command("evaluate", "rd_ssd", yolo(tmp_path)) == 2
    assert "names no `val` images" in capsys.readouterr().err


def test_boxes_come_with_depth_and_an_occlusion_flag_that_someone_set(tmp_path):
    write_image(tmp_path / "depth/a.png", np.full((50, 100), 800, np.uint16))
    source = DataSource(path=coco(tmp_path, attributes={"occluded": True}), classes=RED, depth=tmp_path / "depth")
    sample = Dataset(source, "fruit")[0]
    assert sample.fruit.occluded.tolist() == [1]
    np.testing.assert_allclose(sample.frame.depth_m, 0.8)


def masks_as(kind, folder):
    values = np.zeros((50, 100), np.uint8)
    values[20:30, 10:40] = 1
    if kind == "coco":
        return coco(folder, segmentation=[[10, 20, 39.5, 20, 39.5, 29.5, 10, 29.5]])
    image, names = Image.fromarray(values), ("color", "labels")
    if kind != "grey":
        image.putpalette([0, 0, 0, 250, 50, 83])
    if kind == "cvat":
        image, names = image.convert("RGB"), ("JPEGImages", "SegmentationClass")
        save(folder / "labelmap.txt", "# label:color_rgb:parts:actions\nbackground:0,0,0::\nred:250,50,83::\n")
    else:
        save(folder / "classes.txt", "background\nred\n")
    write_image(folder / names[0] / "a.jpg", PHOTO)
    (folder / names[1]).mkdir()
    image.save(folder / names[1] / "a.png")
    return folder


@pytest.mark.parametrize("kind", ["grey", "palette", "cvat", "coco"])
def test_each_kind_of_mask_gives_the_same_labels(kind, tmp_path):
    labels = Dataset(DataSource(path=masks_as(kind, tmp_path), classes={"red": ["spike"]}), "labels")[0].labels
    assert (box_of(labels == 1), labels.sum()) == ([10, 20, 40, 30], 300)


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
    fruit = FruitLabels(np.array([box_of(inside)], float), np.ones((1, 3), bool), np.zeros(1), np.zeros(1, bool))
    sample = Sample(RgbdFrame(color, 1.0 + inside), fruit, np.uint8(1) + inside)
    crop = turned(random_crop(rng, lambda: (sample, rng.uniform(0.3, 2)), 96), seed % 4)
    boxed = np.zeros((96, 96), bool)
    for x1, y1, x2, y2 in crop.fruit.boxes_xyxy.round().astype(int):
        boxed[y1:y2, x1:x2] = True
    assert crop.labels.all()  # Nothing is padding.
    for pixels in (crop.frame.color[..., 0] > 137, crop.frame.depth_m == 2, crop.labels == 2):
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
    dataset = Dataset(source, "labels")
    assert dataset.allowed[dataset[0].labels[0]].tolist() == [[0, 0, 1], [0, 1, 0], [1, 0, 1], [1, 0, 1]]

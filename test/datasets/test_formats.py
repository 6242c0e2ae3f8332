"""Small imitations of what the labelling tools export."""

import base64
import json
from functools import partial

import cv2
import numpy as np
import pytest
from faster_coco_eval.core.mask import encode
from helpers import box_of, command
from PIL import Image

from rgbd_perception.datasets.dataset import Dataset
from rgbd_perception.datasets.source import DataSource
from rgbd_perception.errors import PerceptionError
from rgbd_perception.image_files import write_image

PHOTO = np.zeros((50, 100, 3), np.uint8)
BLOCK = np.zeros((50, 100), bool)
BLOCK[20:30, 10:40] = True
"""Every export labels this block as `red`."""
ROW = "1 0.25 0.5 0.3 0.2"


def coco(folder, file="train.json", photo="train/a.jpg", name="a.jpg", more=(), **label):
    write_image(folder / photo, PHOTO)
    labels = {
        "images": [{"id": 7, "file_name": name, "width": 100, "height": 50}],
        "categories": [{"id": 0, "name": "my project"}, {"id": 4, "name": "red"}],
        "annotations": [{"image_id": 7, "category_id": 4, "bbox": [10, 20, 30, 10], **label}, *more],
    }
    return save(folder / file, json.dumps(labels))


def voc(folder, photos="JPEGImages", labels="Annotations"):
    write_image(folder / photos / "a.jpg", PHOTO)
    box = "<bndbox><xmin>10</xmin><ymin>20</ymin><xmax>40</xmax><ymax>30</ymax></bndbox>"
    save(folder / labels / "a.xml", f"<a><object><name>red</name><occluded>0</occluded>{box}</object></a>")
    return folder


def yolo(folder, photos="images/train", index="train: images/train", line=ROW, names=None):
    write_image(folder / photos / "a.jpg", PHOTO)
    save(folder / photos.replace("images", "labels") / "a.txt", f"{line}\n\n")
    save(folder / "train.txt", "data/images/train/a.jpg\n")
    if names:
        return save(folder / names, "green\nred\n").parent
    return save(folder / "data.yaml", f"{index}\nnames: [green, red]")


def labelme(folder, *shapes, file="a.json", photo="a.jpg"):
    write_image(folder / photo, PHOTO)
    shapes = [{"label": "red", "group_id": None, "flags": {}, **shape} for shape in shapes]
    labels = {"shapes": shapes, "imagePath": f"..\\old\\{photo}", "imageHeight": 50, "imageWidth": 100}
    save(folder / file, json.dumps(labels))
    return folder


def cvat_xml(folder, shapes):
    write_image(folder / "images/a.jpg", PHOTO)
    image = f'<image id="0" name="a.jpg" width="100" height="50">{shapes}<tag label="sunny"/></image>'
    save(folder / "annotations.xml", f"<annotations><version>1.1</version>{image}</annotations>")
    return folder


def by_folder(write, inner="", **arguments):
    """The same export, named by a folder and not by its file."""

    def written(folder):
        write(folder, **arguments)
        return folder / inner

    return written


def coco_in_text(folder):
    """As scripts write it that were fed from XML or a spreadsheet."""
    path = coco(folder, iscrowd=0, attributes={"occluded": "false"}, segmentation=[[10, 20, 40, 20, 40, 30, 10, 30]])
    labels = json.loads(path.read_bytes(), parse_int=str)
    labels["images"][0] |= {"id": 7.0, "width": "100.0"}
    return save(path, json.dumps(labels))


def rle(mask):
    """COCO's plain runs."""
    edges = np.flatnonzero(np.diff(mask.T.ravel().astype(int), prepend=0, append=2))
    return {"counts": np.diff(edges, prepend=0).tolist(), "size": list(mask.shape)}


def png_text(mask):
    return base64.b64encode(cv2.imencode(".png", mask.astype(np.uint8))[1]).decode()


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
    "coco with images/train": partial(coco, photo="images/train/a.jpg"),
    "coco with its photos in any subfolder": partial(coco, file="annotations/all.json", photo="images/day1/a.jpg"),
    "coco 2017's folder": by_folder(coco, file="annotations/instances_train2017.json", photo="train2017/a.jpg"),
    "coco by the photos' folder": by_folder(coco, "train"),
    "coco with numbers as text": coco_in_text,
    "coco with a label twice": partial(coco, more=[{"image_id": 7, "category_id": 4, "bbox": [10, 20, 30, 10]}]),
    "cvat coco folder": by_folder(coco, file="annotations/instances_Train.json", photo="images/Train/a.jpg"),
    "cvat coco turned": partial(coco, bbox=[20, 10, 10, 30], attributes={"rotation": 90.0}),
    "cvat coco mask": partial(coco, iscrowd=1, segmentation=rle(BLOCK), attributes={"occluded": False}),
    "roboflow coco split": by_folder(coco, "train", file="train/_annotations.coco.json"),
    "roboflow coco folder": by_folder(coco, file="train/_annotations.coco.json"),
    "label studio coco folder": by_folder(coco, file="result.json", photo="images/a.jpg"),
    "cvat box": lambda f: cvat_xml(f, '<box label="red" occluded="0" xtl="10" ytl="20" xbr="40" ybr="30"/>'),
    "cvat ellipse": lambda f: cvat_xml(f, '<ellipse label="red" cx="25" cy="25" rx="5" ry="15" rotation="90"/>'),
    "cvat polygon": lambda f: cvat_xml(f, '<polygon label="red" points="10,20;40.0,20;40,30"/>') / "annotations.xml",
    "labelme rectangle": lambda f: labelme(
        f, {"shape_type": "rectangle", "points": [[40, 30], [10, 20]]}, {"shape_type": "point", "points": [[1, 1]]}
    ),
    "labelme group": lambda f: labelme(
        f, *({"points": [[x, 20], [x + 5, 20], [x, 30]], "group_id": 0} for x in (10, 35)), file="labels/b.json"
    ),
    "voc": voc,
    "kaggle voc": partial(voc, photos="images", labels="annotations"),
    "roboflow voc folder": by_folder(voc, photos="train", labels="train"),
    "roboflow voc": partial(voc, photos="", labels=""),
    "label studio voc": partial(voc, photos="images"),
    "yolo": yolo,
    "yolo folder": by_folder(yolo),
    "yolo with a row twice": partial(yolo, line=f"{ROW}\n{ROW}"),
    "yolo with a confidence": partial(yolo, line="1.0\t0.25 0.5 0.3 0.2 0.93"),
    "yolo pose": partial(yolo, line=f"{ROW} 0.25 0.4 1 0.25 0.5 1", index="train: images/train\nkpt_shape: [2, 3]"),
    "yolo pose in 2d": partial(yolo, line=f"{ROW} 0.25 0.4 0.25 0.5", index="train: images/train\nkpt_shape: [2, 2]"),
    "yolo pose without its shape": partial(yolo, line=f"{ROW} 0.25 0.4 2 0 0 0", names="classes.txt"),
    "yolo of another computer": partial(yolo, index="path: /content/set\ntrain: C:\\set\\images\\train"),
    "yolo list of photos": partial(yolo, index="train: [images/train/a.jpg]"),
    "yolo with images/train": partial(yolo, names="classes.txt"),
    "labelimg yolo": partial(yolo, photos="", names="classes.txt"),
    "roboflow yolo split": by_folder(yolo, "train", photos="train/images", index="train: ../train/images"),
    "label studio yolo in splits": partial(yolo, photos="train/images", names="classes.txt"),
    "yolo polygon": partial(yolo, line="1 0.1 0.4 0.4 0.4 0.4 0.6 0.1 0.6"),
    "roboflow yolo": partial(yolo, photos="train/images", index="train: ../train/images"),
    "cvat ultralytics": partial(yolo, index="path: .\ntrain: train.txt"),
    "cvat yolo": partial(yolo, photos="obj_train_data", names="obj.names"),
    "label studio yolo": partial(yolo, photos="images", names="classes.txt"),
}
RED, SPIKE = {"red": ["semi_mature", "mature"]}, {"red": ["spike"]}


@pytest.mark.parametrize("export", EXPORTS)
def test_each_export_gives_the_same_label(export, tmp_path):
    path = EXPORTS[export](tmp_path)
    fruit = Dataset(DataSource(path=path, classes=RED), "fruit")[0].fruit
    np.testing.assert_allclose(fruit.boxes_xyxy, [[10, 20, 40, 30]], atol=1e-4)
    assert fruit.maturities.tolist() == [[False, True, True]]
    assert not fruit.ignored.any()
    assert np.isnan(fruit.occluded).all() or export in ("labelme group", "cvat coco mask")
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
        (partial(yolo, line="-1 0.25 0.5 0.3 0.2"), None, "class number -1 has no name"),
        (partial(yolo, line="1 0.25 0.5 0.3"), None, "neither a box nor a polygon"),
        (partial(yolo, line=f"{ROW} 0.25 0.4 1 0.25 0.5 1"), None, "look like poses"),
        (partial(yolo, line=f"{ROW} 0.2 0.4", index="train: images/train\nkpt_shape: [2, 3]"), None, "kpt_shape"),
        (labelme, lambda f: (f / "a.json").write_text('{"shapes": ['), r"a\.json cannot be read"),
        (labelme, lambda f: (f / "a.jpg").unlink(), "which is not beside it"),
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


@pytest.mark.parametrize(
    "export", ["roboflow coco folder", "cvat coco folder", "roboflow voc folder", "yolo with images/train"]
)
def test_no_folder_gives_its_training_images_for_validation(export, tmp_path):
    with pytest.raises(PerceptionError, match=r"`val` part: choose from \w*[Tt]rain"):
        Dataset(DataSource(path=EXPORTS[export](tmp_path), classes=RED, split="val"), "fruit")


@pytest.mark.parametrize("split", ["train", "val"])
def test_each_split_has_its_own_photos(split, tmp_path):
    for name in ("train", "valid"):
        coco(tmp_path / "roboflow", file=f"{name}/_annotations.coco.json", photo=f"{name}/a.jpg")
        coco(tmp_path / "cvat", file=f"annotations/instances_{name}.json", photo=f"images/{name}/a.jpg")
        yolo(tmp_path / "yolo", photos=f"images/{name}", names="classes.txt")
        voc(tmp_path / "voc", photos=f"JPEGImages/all/{name}", labels=f"Annotations/all/{name}")
        save(tmp_path / f"voc/ImageSets/Main/{name}.txt", f"all/{name}/a\n")
    for folder in tmp_path.iterdir():
        dataset = Dataset(DataSource(path=folder, classes=RED, split=split), "fruit")
        assert [photo.parent.name[:3] for photo in dataset.photos] == [split[:3]]
        assert len(dataset[0].fruit.boxes_xyxy) == 1


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ({"_annotations.csv": "filename,xmin"}, "no labels that can be read, though it has .*csv"),
        ({"a.txt": ROW}, "no labels that can be read"),
        ({"a.txt": ROW, "classes.txt": "green\n\nred"}, "a class name on every line"),
        ({"tasks.json": '[{"data": {"images": []}}]'}, "is not COCO"),
        ({"result.json": '{"images": ['}, "result.json cannot be read"),
        ({"SegmentationClass/a.png": "", "JPEGImages/a.jpg": ""}, "no labelmap.txt or class_names.txt"),
        ({"SegmentationClass/a.png": "", "JPEGImages/a.jpg": "", "classes.txt": "red"}, "export it as COCO"),
    ],
)
def test_a_folder_with_labels_is_never_called_empty(written, message, tmp_path):
    write_image(tmp_path / "a.jpg", PHOTO)
    for name, text in written.items():
        save(tmp_path / name, text)
    with pytest.raises(PerceptionError, match=message):
        Dataset(DataSource(path=tmp_path, classes=RED), "fruit")


@pytest.mark.parametrize(("marks", "ignored"), [({}, True), ({"attributes": {"occluded": False}}, False)])
def test_a_crowd_is_ignored_unless_cvat_wrote_it(marks, ignored, tmp_path):
    single = {"image_id": 7, "category_id": 4, "bbox": [50, 5, 9, 9], "iscrowd": 0, **marks}
    path = coco(tmp_path, more=[single], iscrowd="1", segmentation=rle(BLOCK), **marks)
    assert Dataset(DataSource(path=path, classes=RED), "fruit")[0].fruit.ignored.tolist() == [ignored, False]


@pytest.mark.parametrize("seed", range(12))
def test_any_mask_comes_back_pixel_for_pixel(seed, tmp_path):
    rng = np.random.default_rng(seed)
    mask = cv2.resize(rng.random((rng.integers(2, 50), rng.integers(2, 100))), (100, 50)) > 0.5
    mask[:, : seed * 3] = mask[:, 100 - seed * 2 :] = False
    compressed = encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
    by_rows = ", ".join(map(str, rle(mask.T)["counts"]))
    for path in (
        coco(tmp_path / "plain", iscrowd=1, segmentation=rle(mask)),
        coco(tmp_path / "compressed", segmentation={"counts": compressed, "size": [50, 100]}),
        cvat_xml(tmp_path / "cvat", f'<mask label="red" rle="{by_rows}" left="0" top="0" width="100" height="50"/>'),
        labelme(tmp_path / "labelme", {"shape_type": "mask", "points": [[0, 0], [99, 49]], "mask": png_text(mask)}),
    ):
        np.testing.assert_array_equal(Dataset(DataSource(path=path, classes=SPIKE), "labels")[0].labels, mask)


@pytest.mark.parametrize(("hidden_from", "occluded"), [(100, np.nan), (62, 0), (48, 1)])
def test_a_mask_tells_occlusion_unless_it_is_a_drawn_ellipse(hidden_from, occluded, tmp_path):
    rows, columns = np.indices((50, 100))
    mask = (np.hypot(rows - 25, (columns - 50) / 1.05) < 20) & (columns < hidden_from)
    path = coco(tmp_path, iscrowd=1, segmentation=rle(mask), bbox=[])
    fruit = Dataset(DataSource(path=path, classes=RED), "fruit")[0].fruit
    np.testing.assert_array_equal(fruit.occluded, [occluded])
    assert fruit.boxes_xyxy.tolist() == [box_of(mask)]


def test_labelme_circles_ignored_regions_and_photos_without_a_file(tmp_path, caplog):
    circle = {"shape_type": "circle", "points": [[20, 20], [26, 28]]}
    labelme(tmp_path, circle, {"label": "__ignore__", "points": [[60, 10], [90, 10], [90, 40]]})
    write_image(tmp_path / "not yet.jpg", PHOTO)
    dataset = Dataset(DataSource(path=tmp_path, classes=RED), "fruit")
    assert len(dataset) == 1 and "not yet.jpg" in caplog.text
    np.testing.assert_allclose(dataset[0].fruit.boxes_xyxy, [[10, 10, 30, 30], [60, 10, 90, 40]], atol=1e-4)
    assert dataset[0].fruit.ignored.tolist() == [False, True]
    labels = Dataset(DataSource(path=tmp_path, classes=SPIKE), "labels")[0].labels
    assert (labels[20, 20], labels[15, 85], labels[45, 50]) == (1, 255, 0)


def test_a_yolo_polygon_in_a_corner_is_not_taken_for_a_pose(tmp_path):
    path = yolo(tmp_path, line="1 0.1 0.1 0.1 0.2 0.05 0.2 0 0.2 0 0")
    fruit = Dataset(DataSource(path=path, classes=RED), "fruit")[0].fruit
    np.testing.assert_allclose(fruit.boxes_xyxy, [[0, 0, 10, 10]], atol=1e-4)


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
    elif kind == "labelme":
        image, names = Image.fromarray(2 * values), ("JPEGImages", "SegmentationClass")
        save(folder / "class_names.txt", "_background_\nstraw\nred")
    elif kind == "roboflow":
        write_image(folder / "train/a.jpg", PHOTO)
        write_image(folder / "train/a_mask.png", values)
        return save(folder / "train/_classes.csv", "Pixel Value, Class\n0, background\n1, red\n").parents[1]
    else:
        save(folder / "classes.txt", "background\nred\n")
    write_image(folder / names[0] / "a.jpg", PHOTO)
    (folder / names[1]).mkdir()
    image.save(folder / names[1] / "a.png")
    return folder


@pytest.mark.parametrize("kind", ["grey", "palette", "cvat", "labelme", "roboflow", "coco"])
def test_each_kind_of_mask_gives_the_same_labels(kind, tmp_path):
    labels = Dataset(DataSource(path=masks_as(kind, tmp_path), classes={"red": ["spike"]}), "labels")[0].labels
    assert (box_of(labels == 1), labels.sum()) == ([10, 20, 40, 30], 300)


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

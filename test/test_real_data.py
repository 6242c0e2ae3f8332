"""The shipped weights on real photos and real depth. RGBD_PERCEPTION_DATA names the folder."""

import csv
import json

import cv2
import numpy as np
import pytest
import yaml
from helpers import command, read_labels, read_lines, tomatoes

from rgbd_perception.datasets import formats
from rgbd_perception.datasets.augmentation.light import LIGHTS
from rgbd_perception.datasets.source import DataSource
from rgbd_perception.evaluation.conditions import Conditions
from rgbd_perception.evaluation.metrics import Boxes, precision_curves
from rgbd_perception.evaluation.networks import EVALUATIONS, Evaluation
from rgbd_perception.image_files import read_depth
from rgbd_perception.messages.registration import register
from rgbd_perception.results import MATURITIES, SPIKE
from rgbd_perception.settings import PipelineSettings
from rgbd_perception.sources.calibration import read_kinect2_bridge
from rgbd_perception.sources.folder import FolderSource
from rgbd_perception.targets.locate import locate


def test_run_reaches_the_tomato_map(real_data, tmp_path):
    options = ("--crops", "tomato", "--engine", "openvino", "--min-score", 0.01)  # AP is over the whole curve.
    assert command("run", real_data / "tomato-laboro/val", "--out", tmp_path, *options) == 0
    lines = {line["frame"]: line["tomatoes"] for line in read_lines(tmp_path / "detections.jsonl")}
    truth, found = [], []
    for photo, labels in formats.read_labels(real_data / "tomato-laboro/val.json", "val").items():
        boxes = labels.boxes
        truth.append(
            Boxes(np.array([b.xyxy for b in boxes]), [MATURITIES.index(b.name) for b in boxes], [0] * len(boxes))
        )
        seen = lines[photo.stem]
        classes = [MATURITIES.index(t["maturity"]) for t in seen]
        found.append(Boxes(np.array([t["box_xyxy"] for t in seen]), classes, [t["score"] for t in seen]))
    assert precision_curves(truth, found, 3).mean() >= 0.78


def test_run_reaches_the_spike_iou(real_data, tmp_path):
    folder = real_data / "rice-panicles/val"
    assert command("run", folder, "--out", tmp_path, "--crops", "rice", "--engine", "openvino") == 0
    truth, found = (
        np.array([read_labels(path) == SPIKE for path in sorted(masks.iterdir())])
        for masks in (folder / "labels", tmp_path / "masks")
    )
    assert (truth & found).sum() / (truth | found).sum() >= 0.72


def scores(network, path, conditions=None, **source):
    job = Evaluation(DataSource(path=path, **source), PipelineSettings(), conditions or Conditions())
    return EVALUATIONS[network](job).figures


def test_a_second_greenhouse_has_ripe_fruit(real_data):
    classes = {"unripe": ["immature"], "semi-ripe": ["semi_mature"], "fully-ripe": ["mature"]}
    figures = scores("rd_ssd", real_data / "tomato-tomatod/data.yaml", split="val", classes=classes)
    assert figures["fruit AP50"] >= 0.9 and figures["mAP50, three maturities"] >= 0.63
    assert figures["mature fruit called mature"] >= 0.7


def test_other_lights_cost_little(real_data):
    plain, *others = (
        scores("rd_ssd", real_data / "tomato-laboro/val.json", Conditions(light=light))["mAP50, three maturities"]
        for light in (None, *LIGHTS)
    )
    assert min(others) >= 0.88 * plain


@pytest.mark.parametrize(("folder", "trained_on"), [("not-fruit/hands", ["[A-R]*"]), ("kinect-indoor", [])])
def test_hands_and_rooms_hold_no_tomatoes(real_data, folder, trained_on):
    assert scores("rd_ssd", real_data / folder, empty=True, exclude=trained_on)["false tomatoes a frame"] <= 0.05


def test_cherry_tomatoes_are_located_in_stereo_depth(real_data, pipeline):
    found = [pipeline.process(frame).tomatoes for frame in FolderSource(real_data / "tomato-realsense")]
    located = np.concatenate([each.located for each in found])
    assert len(located) >= 200 and located.mean() >= 0.96


def test_wheat_is_told_from_its_ground(real_data):
    classes = {"head": ["spike"], "stem": ["straw"], "leaf": ["straw"]}
    assert scores("convnext_cmffm", real_data / "wheat/val", classes=classes)["mIoU"] >= 0.70


def test_registration_on_real_kinect_frames(real_data):
    """Chessboard corners in colour go, by registered depth, to the infrared camera, where they were also found."""
    folder, errors_px = real_data / "kinect-raw", []
    calibration = read_kinect2_bridge(folder / "calibration")
    for path in sorted(folder.glob("*_depth.png")):
        corners, wanted = (
            np.reshape(
                yaml.safe_load(path.with_name(f"{path.name[:4]}_{kind}_points.yaml").read_text().split("---")[1])[
                    "points"
                ],
                (-1, 2),
            )
            for kind in ("color", "ir")
        )
        raw_m = read_depth(path)
        depth_m = register(
            raw_m + (raw_m > 0) * calibration.depth_shift_m, calibration.depth, calibration.color, calibration.pose
        )
        columns, rows = corners.round().astype(int).T
        points = (
            calibration.color.rays(corners) * depth_m[rows, columns, None] - calibration.pose[:3, 3]
        ) @ calibration.pose[:3, :3]
        found = cv2.projectPoints(
            points, np.zeros(3), np.zeros(3), calibration.depth.matrix, np.array(calibration.depth.distortion)
        )[0][:, 0]
        errors_px += list(np.linalg.norm(found - wanted, axis=1) * calibration.color.fx / calibration.depth.fx)
    print(f"median corner error in 1920x1080 colour pixels: {np.median(errors_px):.2f} of {len(errors_px)}")
    assert np.median(errors_px) <= 2


def test_diameters_agree_with_calipers(real_data):
    rows = list(csv.DictReader((real_data / "orchard-rgbd/fruit.csv").read_text().splitlines()))
    rows = [row for row in rows if row["occluded"] == "NO"]
    boxes = [[float(row[key]) for key in ("x1", "y1", "x2", "y2")] for row in rows]
    frame = next(iter(FolderSource(real_data / "orchard-rgbd")))
    found = locate(tomatoes(boxes, maturity=(1 / 3,) * 3, occluded=0.5), frame)
    calipers_m = np.array([(float(row["width_mm"]) + float(row["height_mm"])) / 2000 for row in rows])
    assert np.median(np.nan_to_num(np.abs(found.diameters_m / calipers_m - 1), nan=1)) <= 0.08


@pytest.mark.parametrize(
    ("name", "code", "message"),
    [
        ("realsense_d435", 0, "no 3D results"),
        ("spot_raw", 0, "no 3D results"),
        ("spot_compressed", 0, "no 3D results"),
        ("spot_compressedDepth", 2, "no colour images"),
    ],
)
def test_real_bags_give_results_or_a_reason(real_data, tmp_path, capsys, caplog, name, code, message):
    assert command("run", real_data / f"bags/{name}.bag", "--out", tmp_path, "--engine", "torch") == code
    assert message in capsys.readouterr().err + caplog.text
    if code == 0:
        line = json.loads((tmp_path / "detections.jsonl").read_text())
        assert all(tomato["position_m"] is None for tomato in line["tomatoes"])

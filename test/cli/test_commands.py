import csv
import json
import shutil
import signal
import subprocess
import sys
import time

import cv2
import numpy as np
import pytest
from helpers import command, read_labels, read_lines
from rosbags.highlevel import AnyReader

from rgbd_perception.datasets.dataset import Dataset
from rgbd_perception.datasets.source import DataSource
from rgbd_perception.export.simulated import write_frame_folder
from rgbd_perception.image_files import read_color, write_image
from rgbd_perception.resources import weights_path
from rgbd_perception.settings import TopicSettings
from rgbd_perception.sources.recordings import open_recording

QUICK = ("--engine", "torch")


@pytest.fixture(scope="module")
def folder(shots, tmp_path_factory):
    path = tmp_path_factory.mktemp("frames")
    write_frame_folder(path, shots[:5])
    return path


def test_run_writes_the_documented_files(folder, tmp_path):
    assert (
        command("run", folder, "--out", tmp_path / "a", "--save", "clean,overlay,video,report", "--track", *QUICK) == 0
    )
    lines = read_lines(tmp_path / "a/detections.jsonl")
    assert [(line["frame"], line["stamp_ns"]) for line in lines] == [(f"{n:06d}", None) for n in range(5)]
    assert list(lines[0]["tomatoes"][0]) == [
        "id",
        "box_xyxy",
        "score",
        "maturity",
        "occluded",
        "position_m",
        "diameter_m",
        "ripeness",
        "stem",
        "offered",
        "why_not",
        "approach",
    ]
    assert lines[0]["tomatoes"][0]["id"] in [tomato["id"] for tomato in lines[4]["tomatoes"]]
    assert read_labels(tmp_path / "a/masks/000004.png").shape == (540, 960)
    assert not np.array_equal(*(read_color(tmp_path / "a" / kind / "000004.png") for kind in ("clean", "overlay")))
    assert "</svg>mature<td>" in (tmp_path / "a/report.html").read_text()

    assert command("run", tmp_path / "a/overlay.mp4", "--out", tmp_path / "b", "--crops", "rice", *QUICK) == 0
    stamps_ms = [line["stamp_ns"] / 1e6 for line in read_lines(tmp_path / "b/detections.jsonl")]
    assert stamps_ms == pytest.approx(np.arange(5) * 1000 / 30, abs=1)


def test_a_photo_gives_boxes_with_nulls_and_its_name_stays_text(shots, tmp_path):
    write_image(tmp_path / "<b>row 1.jpg", cv2.resize(shots[0].frame.color, (700, 400)))
    assert command("run", tmp_path / "<b>row 1.jpg", "--out", tmp_path / "out", "--save", "report", *QUICK) == 0
    (line,) = read_lines(tmp_path / "out/detections.jsonl")
    assert {(t["id"], t["position_m"], t["diameter_m"]) for t in line["tomatoes"]} == {(None, None, None)}
    assert "&lt;b&gt;row 1" in (tmp_path / "out/report.html").read_text()


def test_run_is_deterministic_and_writes_an_mcap_of_the_result_topics(bag, tmp_path):
    for name in "ab":
        assert command("run", bag, "--out", tmp_path / name, "--save", "mcap", "--target-frame", "world") == 0
    for file in ("detections.jsonl", "masks/000009.png", "results/results.mcap"):
        assert (tmp_path / "a" / file).read_bytes() == (tmp_path / "b" / file).read_bytes()
    with AnyReader([tmp_path / "a/results/results.mcap"]) as reader:
        last = {c.topic: reader.deserialize(data, c.msgtype) for c, _, data in reader.messages()}
    assert {"/tf", "/camera/color/image_raw/compressed", "/rice_mask", "/perception/markers"} <= set(last)
    located = [t for t in read_lines(tmp_path / "a/detections.jsonl")[-1]["tomatoes"] if t["position_m"]]
    for tomato, fruit in zip(located, last["/tomato_detections"].detections, strict=True):
        assert (fruit.id, fruit.header.frame_id, fruit.bbox.center.orientation.w) == (tomato["id"], "world", 1)
        assert fruit.bbox.center.position.z == pytest.approx(tomato["position_m"][2], abs=1e-4)


def test_run_with_a_fixed_frame_maps_the_row_and_follows_the_growers_settings(bag, shots, tmp_path):
    options = "--crops tomato --fixed-frame world --min-ripeness 0.4 --reach 3 --save mcap,report"
    assert command("run", bag, "--out", tmp_path, *options.split()) == 0
    last = read_lines(tmp_path / "detections.jsonl")[-1]["tomatoes"]
    assert all(tomato["offered"] != bool(tomato["why_not"]) for tomato in last)
    assert 0.4 <= min(tomato["ripeness"] for tomato in last if tomato["offered"]) < 0.7

    with (tmp_path / "fruit.csv").open() as file:
        rows = {row["id"]: row for row in csv.DictReader(file)}
    pose = shots[-1].frame.pose
    truth_m = shots[-1].truth.tomatoes.positions_m @ pose[:3, :3].T + pose[:3, 3]
    for row in (rows[tomato["id"]] for tomato in last if tomato["offered"]):
        assert row["state"] == "seen"
        assert np.linalg.norm(truth_m - [float(row[f"{axis}_m"]) for axis in "xyz"], axis=1).min() < 0.02
    with AnyReader([tmp_path / "results"]) as reader:
        ((connection, _, data),) = reader.messages(reader.topics["/tomato_map"].connections)
        assert {fruit.id for fruit in reader.deserialize(data, connection.msgtype).detections} == set(rows)
    assert "Each metre of row" in (tmp_path / "report.html").read_text()


def test_run_says_why_frames_gave_no_positions(folder, tmp_path, caplog):
    write_image(tmp_path / "in/color/a.png", read_color(folder / "color/000000.png"))
    write_image(tmp_path / "in/depth/a.png", np.zeros((540, 960), np.uint16))
    shutil.copy(folder / "camera.yaml", tmp_path / "in")
    assert command("run", tmp_path / "in", "--out", tmp_path / "out", "--crops", "tomato") == 0
    assert "in 1 of 1 frames, the depth image is empty" in caplog.text


def test_prelabels_say_what_they_are_and_can_be_trained_on(folder, tmp_path):
    assert command("run", folder, "--out", tmp_path, "--save", "coco") == 0
    path = tmp_path / "coco/annotations/instances_default.json"
    assert "Model-labelled" in json.loads(path.read_text())["info"]["description"]
    sample = Dataset(DataSource(path=path, depth=tmp_path / "coco/depth"), "fruit")[4]
    tomatoes = read_lines(tmp_path / "detections.jsonl")[4]["tomatoes"]
    np.testing.assert_allclose(sample.fruit.boxes_xyxy, [t["box_xyxy"] for t in tomatoes], atol=0.01)
    assert sample.fruit.occluded.tolist() == [t["occluded"] for t in tomatoes]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_keeps_what_it_finished(folder, tmp_path, number):
    (tmp_path / "in").mkdir()
    for index in range(400):
        (tmp_path / f"in/{index:03d}.png").symlink_to(folder / "color/000000.png")
    out, lines = tmp_path / "out", tmp_path / "out/detections.jsonl"
    arguments = ["run", tmp_path / "in", "--out", out, "--save", "video,report,mcap,coco"]
    with subprocess.Popen([sys.executable, "-m", "rgbd_perception", *arguments], stderr=subprocess.PIPE) as run:
        while not lines.exists() or lines.read_text().count("\n") < 2:
            assert run.poll() is None
            time.sleep(0.02)
        run.send_signal(number)
        assert b"Traceback" not in run.communicate()[1]
    done = len(read_lines(lines))
    assert run.returncode and 2 <= done < 400
    assert len(list(out.glob("masks/*"))) == done
    assert len(open_recording(out / "overlay.mp4", TopicSettings())) == done
    assert len(open_recording(out / "results", TopicSettings())) == done
    assert len(json.loads((out / "coco/annotations/instances_default.json").read_text())["images"]) == done
    assert f"{done} frames" in (out / "report.html").read_text()


def test_one_bad_photo_costs_only_itself(tmp_path, caplog, capsys):
    write_image(tmp_path / "in/b.png", np.zeros((40, 40, 3), np.uint8))
    (tmp_path / "in/a.jpg").write_text("not a photo")
    write_image(tmp_path / "in/a_strip.png", np.zeros((2, 400, 3), np.uint8))
    assert command("run", tmp_path / "in", "--out", tmp_path / "out", *QUICK) == 2
    assert [line["frame"] for line in read_lines(tmp_path / "out/detections.jsonl")] == ["b"]
    assert "a.jpg is not a readable image" in caplog.text
    assert "a_strip: an image of 400x2 is too thin" in caplog.text
    assert "2 of 3 frames" in capsys.readouterr().err


def test_a_video_that_is_cut_short_gives_its_frames_and_exit_code_2(tmp_path, capsys):
    path, rng = tmp_path / "cut.avi", np.random.default_rng(0)
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 30, (96, 54))
    for _ in range(16):
        video.write(rng.integers(0, 256, (54, 96, 3), np.uint8))
    video.release()
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert command("run", path, "--out", tmp_path / "out", "--crops", "tomato") == 2
    assert 4 <= len(read_lines(tmp_path / "out/detections.jsonl")) <= 8
    assert "cut.avi could not be read" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run nowhere --out out", "input nowhere does not exist"),
        ("run . --out out", "holds no images"),
        ("run notes.txt --out out", "notes.txt is not a bag, photo or video"),
        ("run FRAMES --out .", "is not empty"),
        ("run FRAMES --out out --detector-weights mine.safetensors", "mine.safetensors does not exist"),
        ("run FRAMES --out out --crops wheat", "not 'wheat'"),
        ("run FRAMES --out out --min-score 2", "min_score"),
        ("run FRAMES --out out --engine fast", "engine"),
        ("run FRAMES --out out --save gif", "not gif"),
        ("run FRAMES --out out --target-frame base", "needs a bag with TF"),
        ("simulate --out out --size big", "size 'big'"),
        ("train nowhere.yaml --out out", "nowhere.yaml does not exist"),
        ("train rd_ssd --out out", "train.json does not exist"),
        ("evaluate targets .", "truth.jsonl does not exist"),
        ("evaluate targets", "needs DATA"),
        ("evaluate picking FRAMES", "takes no DATA"),
        ("evaluate hrgan FRAMES --light dusk", "--light is for rd_ssd"),
        ("evaluate targets FRAMES --class a=b", "--class is for"),
        ("run FRAMES --out out --workspace 0", "workspace"),
        ("run FRAMES --out out --min-ripeness 2", "min_ripeness"),
        ("live source:=nowhere", "input nowhere does not exist"),
        ("live source:=sim hrgan_weights:=mine", "mine does not exist"),
        ("live source=sim", "name:=value"),
        ("live sorce:=sim", "no launch argument sorce"),
        ("live", "pylibfreenect2"),
    ],
)
def test_a_mistake_gets_one_message(arguments, message, folder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "pylibfreenect2", None)
    (tmp_path / "notes.txt").write_text("hello")
    assert command(*(folder if word == "FRAMES" else word for word in arguments.split())) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("what", "figure", "least", "most"),
    [
        ("targets", "centre error, visible, median mm", 0, 4),
        ("targets", "IDF1", 0.9, 1),
        ("hrgan", "PSNR gain, dB", 1, 30),
        ("convnext_cmffm", "IoU, background", 0.98, 1),
    ],
)
def test_evaluate(what, figure, least, most, folder, tmp_path):
    assert command("evaluate", what, folder, "--out", tmp_path, *QUICK) == 0
    assert least <= json.loads((tmp_path / "scores.json").read_text())[figure] <= most
    assert list(tmp_path.glob("*.png"))


def test_evaluate_targets_on_rice_takes_the_weights_as_the_segmenters(rice_shot, tmp_path, capsys):
    write_frame_folder(tmp_path, [rice_shot])
    assert command("evaluate", "targets", tmp_path, "--weights", weights_path("", "rd_ssd")) == 2
    assert "convnext_cmffm" in capsys.readouterr().err


def test_bench_times_every_stage(capsys):
    assert command("bench", "--frames", 1, "--rounds", 1, "--size", "192x108", *QUICK) == 0
    assert {"highlights", "segment", "detect", "targets", "total"} <= set(capsys.readouterr().out.split())


def test_help_loads_neither_torch_nor_ros():
    code = "import sys, rgbd_perception.cli; print({'torch', 'rclpy', 'cv2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"

"""Files that release 0.1.0 wrote: one simulated frame, and what `run --track --save mcap,coco` made of it."""

import json
from pathlib import Path

import numpy as np
from helpers import command, read_lines

from rgbd_perception.datasets.dataset import Dataset
from rgbd_perception.datasets.source import DataSource
from rgbd_perception.settings import TopicSettings
from rgbd_perception.sources.recordings import open_recording

RELEASED = Path(__file__).parent / "released"
(OLD_LINE,) = read_lines(RELEASED / "run/detections.jsonl")


def test_a_simulated_folder_is_still_scored(tmp_path):
    assert command("evaluate", "targets", RELEASED / "frames", "--out", tmp_path, "--engine", "torch") == 0
    assert json.loads((tmp_path / "scores.json").read_text())["centre error, visible, median mm"] < 10


def test_a_bag_of_results_still_opens():
    (frame,) = open_recording(RELEASED / "run/results", TopicSettings())
    assert (frame.size, frame.stamp_ns) == ((256, 144), 33_333_333)


def test_prelabels_are_still_trained_on():
    sample = Dataset(DataSource(path=RELEASED / "run/coco/annotations/instances_default.json"), "fruit")[0]
    np.testing.assert_allclose(sample.fruit.boxes_xyxy, [t["box_xyxy"] for t in OLD_LINE["tomatoes"]], atol=0.01)


def test_a_line_keeps_each_of_its_fields(tmp_path):
    assert command("run", RELEASED / "frames", "--out", tmp_path, "--track", "--crops=tomato", "--engine=torch") == 0
    (line,) = read_lines(tmp_path / "detections.jsonl")
    old, new = (next(t for t in each["tomatoes"] if t["position_m"]) for each in (OLD_LINE, line))
    for before, now in ((OLD_LINE, line), (old, new)):
        assert {key: type(now[key]) for key in before} == {key: type(value) for key, value in before.items()}

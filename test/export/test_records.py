import json

import numpy as np
from helpers import CAMERA, blank_frame, tomatoes

from rgbd_perception.export.records import result_record
from rgbd_perception.frame import RgbdFrame
from rgbd_perception.results import Canopy, Result, Spikes, Tomatoes

FRAME = RgbdFrame(blank_frame().color, np.ones((540, 960), np.float32), CAMERA)
UNKNOWN = 3 * [np.nan]
MASK = np.zeros((540, 960), np.uint8)


def line(result, frame=FRAME):
    return json.loads(json.dumps(result_record(frame, result), allow_nan=False))


def test_a_tomato_says_whether_and_how_to_pick_it():
    found = tomatoes(
        2 * [[0, 0, 9, 9]],
        ripeness=np.array([0.9, 0.1], np.float32),
        stems=np.array([[0, -1, 0], UNKNOWN]),
        approaches=np.array([[0, 0, 1], UNKNOWN]),
        offered=np.array([True, False]),
        why_not=np.array(["", "unripe"]),
    )
    record = line(Result(found))
    assert [[t[key] for key in ("ripeness", "stem", "offered", "why_not", "approach")] for t in record["tomatoes"]] == [
        [0.9, [0, -1, 0], True, None, [0, 0, 1]],
        [0.1, None, False, "unripe", None],
    ]
    assert record["fault"] is None and "canopy" not in record
    assert line(Result(Tomatoes()))["tomatoes"] == []


def test_rice_has_spikes_and_cells():
    spikes = Spikes(np.array([[1, 2, 0.8]]), np.array([[0.1, 0.1, 0.2]]), np.zeros((1, 3, 3)))
    bottoms_m = np.array([0.6, np.nan])
    canopy = Canopy(
        0.25, np.array([[1, 0], [1, 0.25]]), bottoms_m, bottoms_m + 0.2, np.array([1, 3]), np.array([0.4, 0])
    )
    record = line(Result(rice_mask=MASK, spikes=spikes, canopy=canopy))
    assert record["spikes"] == [{"position_m": [1, 2, 0.8], "size_m": [0.1, 0.1, 0.2]}]
    assert record["canopy"] == [
        {"x_m": 1, "y_m": 0, "bottom_m": 0.6, "top_m": 0.8, "state": "standing", "cover": 0.4},
        {"x_m": 1, "y_m": 0.25, "bottom_m": None, "top_m": None, "state": "cut", "cover": 0},
    ]


def test_a_frame_without_depth_says_so():
    record = line(Result(rice_mask=MASK), blank_frame())
    assert (record["tomatoes"], record["spikes"], record["canopy"]) == (None, None, None)
    assert "no depth" in record["fault"]

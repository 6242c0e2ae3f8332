import base64
import re

import cv2
import numpy as np
import pytest
from helpers import CAMERA, blank_frame, tomatoes

from rgbd_perception.export.fruit_table import write_fruit_table
from rgbd_perception.frame import RgbdFrame
from rgbd_perception.report.census import Census
from rgbd_perception.report.page import to_page
from rgbd_perception.results import CANOPY_STATES, FRUIT_STATES, Canopy, FruitMap, Result

TIMES = {"total": 1.0}
PLAIN = blank_frame()


def mapped(along_m, classes, states, heading=0.0):
    """A census of 60 mm fruit, 113 g each, in a row that starts 40 m from the origin."""
    count, census = len(along_m), Census()
    positions_m = np.outer(along_m, (np.cos(heading), np.sin(heading), 0)) + np.array([40, 7, 1])
    census.fruit_map = FruitMap(
        ids=np.arange(1, count + 1).astype(str),
        positions_m=positions_m,
        covariances_m2=np.zeros((count, 3, 3)),
        diameters_m=np.full(count, 0.06),
        ripeness=np.array(classes) / 5,
        classes=np.array(classes),
        scores=np.ones(count),
        states=np.array([FRUIT_STATES.index(state) for state in states]),
    )
    return census


@pytest.mark.parametrize("heading", [0, 0.7, np.pi / 2])
def test_each_metre_of_row_has_its_hanging_fruit_and_their_weight(heading):
    census = mapped([0, 0.4, 0.9, 1.05, 1.5], [4, 5, 0, 2, 4], ["unseen", "failed", "seen", "seen", "gone"], heading)
    page = to_page(census, "row", z_is_up=True)
    assert "0 to 1 m<td>1 fruit, 0.11 kg<td>0 fruit, 0 kg<td>2 fruit, 0.23 kg<td>3 fruit, 0.34 kg" in page
    assert "1 to 2 m<td>0 fruit, 0 kg<td>1 fruit, 0.11 kg<td>0 fruit, 0 kg<td>1 fruit, 0.11 kg" in page
    assert str(census) == "0 frames; tomatoes: 1 immature, 1 semi_mature, 2 mature, 1 gone"


def test_the_fruit_table_has_gone_fruit_too(tmp_path):
    write_fruit_table(tmp_path / "fruit.csv", mapped([0, 0.5], [4, 1], ["gone", "seen"]).fruit)
    assert (tmp_path / "fruit.csv").read_text().splitlines() == [
        "id,x_m,y_m,z_m,diameter_m,ripeness,maturity,grams,state",
        "1,40.0000,7.0000,1.0000,0.0600,0.800,mature,113.1,gone",
        "2,40.5000,7.0000,1.0000,0.0600,0.200,immature,113.1,seen",
    ]


def test_without_depth_a_lasting_track_counts_once_and_a_flicker_not_at_all(tmp_path):
    census = Census()
    for ids in 9 * [["a", "b"]] + [["a", "flicker"]] + 9 * [["a"]]:
        census.add(PLAIN, Result(tomatoes([[0, 0, 9, 9]] * len(ids), ids=np.array(ids)), stage_ms=TIMES))
    write_fruit_table(tmp_path / "fruit.csv", census.fruit)
    assert (tmp_path / "fruit.csv").read_text().splitlines()[1:] == ["a,,,,,,mature,,seen", "b,,,,,,mature,,unseen"]
    assert census.faults == []


def test_the_strip_shows_each_fruit_once_and_greenest_first():
    color, census = np.zeros((100, 300, 3), np.uint8), Census()
    color[:, :100], color[:, 100:200], color[:, 200:] = (250, 0, 0), (0, 250, 0), (250, 250, 0)
    boxes, ids = [[left + 30, 30, left + 70, 70] for left in (0, 100, 200)], np.array(["red", "green", "yellow"])
    for red in (0.95, 0.85):
        found = tomatoes(boxes, ids=ids, ripeness=np.array([red, 0.1, 0.505]))
        census.add(RgbdFrame(color), Result(found, stage_ms=TIMES))
    strip = re.findall(r'base64,(.*?)">.*?<b>(.*?)</b><br><small>(\d+)', to_page(census, "", z_is_up=False))
    assert [(value, count) for _, value, count in strip] == [("0.10", "3"), ("0.50", "2"), ("0.95", "0")]
    pictures = [cv2.imdecode(np.frombuffer(base64.b64decode(jpeg), np.uint8), cv2.IMREAD_COLOR) for jpeg, *_ in strip]
    np.testing.assert_allclose([p[48, 48, ::-1] for p in pictures], [(0, 250, 0), (250, 250, 0), (250, 0, 0)], atol=5)


def test_the_canopy_is_followed_by_distance_however_the_vehicle_shakes():
    census, rng = Census(), np.random.default_rng(0)
    for step in range(201):
        pose = np.eye(4)
        pose[:3, 3] = rng.normal((0.01 * step, 0, 1.5), 0.01)
        states = np.array(
            [CANOPY_STATES.index(name) for name in ("standing", "lodged" if step > 100 else "cut", "cut")]
        )
        bottoms_m = np.array([0.7, 0.2 if step > 100 else np.nan, np.nan])
        canopy = Canopy(0.25, np.zeros((3, 2)), bottoms_m, bottoms_m + 0.2, states, np.zeros(3))
        census.add(RgbdFrame(PLAIN.color, pose=pose), Result(canopy=canopy, stage_ms=TIMES))
    assert census.canopy.stations[0] == pytest.approx((0, 0.7, 0.9, 0))
    assert census.canopy.stations[-1] == pytest.approx((2, 0.45, 0.65, 0.5), abs=0.04)
    assert to_page(census, "", z_is_up=True).count("by distance travelled.</p>") == 2


def test_a_fault_is_said_once_with_its_count_and_stays_text():
    census, frame = Census(), RgbdFrame(PLAIN.color, np.ones((540, 960), np.float32), CAMERA)
    for fault in ("fruit moved 31 mm in <odom>", "fruit moved 104.5 mm in <odom>", None):
        census.add(frame, Result(fault=fault, stage_ms=TIMES))
    census.add(RgbdFrame(frame.color, frame.depth_m), Result(stage_ms=TIMES))
    assert census.faults == [
        "in 2 of 4 frames, fruit moved 31 mm in <odom>",
        "in 1 of 4 frames, there is no camera calibration",
    ]
    assert "&lt;odom&gt;" in to_page(census, "", z_is_up=False)


def test_the_page_draws_each_fruit_and_loads_nothing():
    page = to_page(mapped([0, 0.1], [4, 4], ["seen", "seen"]), "<script>row", z_is_up=False)
    assert page.count("<title>mature, 60 mm</title>") == 2
    assert "<script" not in page and "http" not in page and "src=" not in page

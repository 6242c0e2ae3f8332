"""The whole graph, as users start it."""

import itertools
import os
import re
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import command, read_lines
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image
from vision_msgs.msg import Detection2DArray, Detection3DArray

from rgbd_perception.messages.decoding import stamp_ns
from rgbd_perception.ros.convert import convert
from rgbd_perception.ros.launching.environment import prepare
from rgbd_perception.ros.nodes.camera import TOPICS

ROOT = Path(__file__).parents[2]


def test_a_replayed_bag_gives_what_run_gives(robot, bag, tmp_path):
    robot.listen("tomato_detections", Detection3DArray)
    robot.listen("tomato_boxes", Detection2DArray)
    robot.listen("tomato_pick_targets", Detection3DArray)
    live = robot.live(f"source:={bag}", "target_frame:=world", "reach:=5")
    robot.until(lambda: live.poll() is not None)
    assert live.returncode == command("run", bag, "--out", tmp_path / "out", "--target-frame", "world") == 0
    offline = read_lines(tmp_path / "out/detections.jsonl")
    assert len(offline) == 10
    for line, boxes, located in zip(
        offline, robot.heard["tomato_boxes"], robot.heard["tomato_detections"], strict=True
    ):
        assert line["stamp_ns"] == stamp_ns(boxes) == stamp_ns(located)
        assert [t["id"] for t in line["tomatoes"]] == [box.id.split("-")[1] for box in boxes.detections]
        for tomato, box in zip(line["tomatoes"], boxes.detections, strict=True):
            assert box.bbox.center.position.x - box.bbox.size_x / 2 == pytest.approx(tomato["box_xyxy"][0], abs=0.06)
            assert box.results[0].hypothesis.class_id.startswith(tomato["maturity"])
        centres = [(p.x, p.y, p.z) for p in (fruit.bbox.center.position for fruit in located.detections)]
        np.testing.assert_allclose(centres, [t["position_m"] for t in line["tomatoes"] if t["position_m"]], atol=1e-4)
    assert robot.heard["tomato_pick_targets"][-1].detections


def test_damaged_weights_end_the_graph_with_one_message(robot, tmp_path):
    (tmp_path / "mine.safetensors").write_text("junk")
    assert robot.live("source:=topics", f"detector_weights:={tmp_path / 'mine.safetensors'}").wait(120) == 2
    (line,) = robot.output.splitlines()
    assert "mine.safetensors is damaged" in line


def test_the_kinect_node_waits_for_its_camera_and_survives_an_unplug(robot, tmp_path):
    robot.listen("camera/color/image_raw", Image, 2)
    robot.listen("camera/aligned_depth_to_color/image_raw", Image, 2)
    robot.listen("camera/color/camera_info", CameraInfo, 2)
    plug, path = tmp_path / "plug", os.pathsep.join([str(ROOT / "test/fake_driver"), *sys.path])
    arguments = ("kinect_node", "--ros-args", "-r", f"__ns:={robot.namespace}", "-p", 'serial:="003455743647"')
    node = robot.start(
        sys.executable, "-m", "rgbd_perception.ros.launching.main", *arguments, FAKE_KINECT=str(plug), PYTHONPATH=path
    )
    for _ in range(2):
        robot.until(lambda: "no Kinect V2 is connected" in robot.status("kinect"))
        for messages in robot.heard.values():
            messages.clear()
        plug.touch()
        depth = robot.until(lambda: robot.heard["camera/aligned_depth_to_color/image_raw"])[0]
        robot.until(lambda: robot.status("kinect") == "ok")
        plug.unlink()
    for fault, status in (("dim", "light is too dim"), ("segfault", "crashed"), ("", "ok")):
        plug.write_text(fault)
        robot.until(lambda status=status: status in robot.status("kinect"))
    assert node.poll() is None
    assert (depth.encoding, depth.width, depth.height) == ("16UC1", 960, 540)
    for topic in ("camera/color/image_raw", "camera/color/camera_info"):
        assert depth.header in [message.header for message in robot.heard[topic]]
    assert robot.stop(node) == 0


def test_a_looping_bag_gives_every_frame_of_every_pass_with_new_ids(robot, bag):
    robot.listen("tomato_detections", Detection3DArray)
    live = robot.live(f"source:={bag}", "loop:=true", "rate:=4")
    passes = np.reshape(
        robot.until(lambda: robot.heard["tomato_detections"][:30] * (len(robot.heard["tomato_detections"]) >= 30)),
        (3, 10),
    )
    assert len({tuple((stamp_ns(m), len(m.detections)) for m in each) for each in passes}) == 1
    ids = [{fruit.id for message in each for fruit in message.detections} for each in passes]
    assert not ids[0] & ids[1]
    assert robot.stop(live) == 0


def test_under_another_players_simulated_time(robot, shots):
    """As `ros2 bag play --clock` does it: old stamps, /clock, and no waiting for anyone."""
    robot.listen("tomato_pick_targets", Detection3DArray)
    robot.live("source:=topics", "use_sim_time:=true", "reach:=5")
    outputs = {
        topic: robot.node.create_publisher(kind, topic, 10) for topic, kind in (TOPICS | {"/clock": Clock}).items()
    }
    frames = itertools.cycle(shot.frame for shot in shots)

    def play():
        frame = next(frames)
        for topic, message in (
            {"/clock": Clock(clock=convert.time(frame.stamp_ns))} | convert.camera_topics(frame)
        ).items():
            outputs[topic].publish(message)
        robot.spin(0.1)

    robot.until(lambda: any(message.detections for message in robot.heard["tomato_pick_targets"]), meanwhile=play)
    assert max(map(stamp_ns, robot.heard["tomato_pick_targets"])) < 10**10


def test_a_slow_node_drops_frames_and_counts_them_but_stays_fresh(robot):
    robot.listen("tomato_boxes", Detection2DArray)
    robot.live("source:=sim", "engine:=torch", "resolution:=1920x1080")

    robot.until(lambda: len(robot.heard["tomato_boxes"]) > 20 and int(robot.figures().get("dropped_frames", 0)) > 5)
    stamps_ns = [stamp_ns(message) for message in robot.heard["tomato_boxes"]]
    assert stamps_ns[-1] - stamps_ns[0] > 1.1 * len(stamps_ns) * 10**9 / 30  # With a queue, they would follow on.


def test_shared_memory_of_a_killed_node_is_freed_and_that_of_a_live_one_is_not(robot):
    def segments(pid):
        return {
            Path(line.split()[5])
            for line in Path(f"/proc/{pid}/maps").read_text().splitlines()
            if re.search(r"/dev/shm/fast\w+_[0-9a-f]{16}$", line)
        }

    ours = segments(os.getpid())
    node = robot.start(sys.executable, "-m", "rgbd_perception.ros.launching.main", "mount_node")
    theirs = robot.until(lambda: segments(node.pid) - ours)
    node.kill()
    robot.until(lambda: not any(path.exists() for path in theirs), 20, meanwhile=prepare)
    assert any(path.exists() for path in ours)


def test_demo(tmp_path):
    demo = [sys.executable, "-m", "rgbd_perception", "demo", "--seconds", "2", "--out", tmp_path]
    text = subprocess.run(demo, capture_output=True, text=True, check=True, timeout=240).stdout
    assert int(re.findall(r"(\d+) tomatoes", text)[-1]) > 5
    assert f"domain {os.environ['ROS_DOMAIN_ID']}\n" not in text
    assert cv2.imread(str(tmp_path / "demo.png")).shape == (540, 960, 3)
    assert cv2.VideoCapture(str(tmp_path / "demo.mp4")).grab()


def test_the_demos_arm_picks_a_fruit(tmp_path):
    demo = [sys.executable, "-m", "rgbd_perception", "demo", "--pick", "--grips", "1", "--out", tmp_path]
    text = subprocess.run(demo, capture_output=True, text=True, check=True, timeout=400).stdout
    assert re.search(r"^fruit \S+: (picked|slipped)", text, re.MULTILINE)
    assert int(re.findall(r"(\d+) fruit are on", text)[0]) > 3
    assert cv2.VideoCapture(str(tmp_path / "demo.mp4")).grab()


def test_doctor_finds_nothing_amiss_but_the_kinect(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "pylibfreenect2", None)
    assert command("doctor") == 0
    assert [line.split()[1] for line in capsys.readouterr().out.splitlines() if not line.startswith("ok")][:1] == [
        "Driver"
    ]

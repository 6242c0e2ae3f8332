import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import CAMERA

from rgbd_perception.errors import PerceptionError
from rgbd_perception.export.bag_writer import write_bag
from rgbd_perception.image_files import read_color, write_image
from rgbd_perception.settings import TopicSettings
from rgbd_perception.sources.calibration import read_camera, write_camera
from rgbd_perception.sources.recordings import open_recording

ANY = TopicSettings()


def test_a_bag_gives_back_its_frames_and_poses(bag, shots):
    for frame, shot in zip(open_recording(bag, ANY, "world"), shots, strict=True):
        assert (frame.name, frame.stamp_ns) == (shot.frame.name, shot.frame.stamp_ns)
        assert np.array_equal(frame.color, shot.frame.color)
        np.testing.assert_allclose(frame.depth_m, shot.frame.depth_m, atol=1e-6)
        np.testing.assert_allclose(frame.camera.matrix, shot.frame.camera.matrix)
        np.testing.assert_allclose(frame.pose, shot.frame.pose, atol=1e-9)


def test_a_bare_mcap_file_opens(bag):
    assert len(list(open_recording(next(bag.glob("*.mcap")), ANY))) == 10


def test_a_frame_without_depth_or_transform_still_counts(shots, tmp_path, caplog):
    first, second, third = (shot.frame for shot in shots[:3])
    write_bag(tmp_path / "bag", [first, replace(second, depth_m=None), replace(third, pose=None)])
    assert [frame.blindness is None for frame in open_recording(tmp_path / "bag", ANY, "world")] == [True, False, False]
    assert "no depth image" in caplog.text
    assert "TF has no pose" in caplog.text


def test_bad_bags_are_named(bag, tmp_path):
    with pytest.raises(PerceptionError, match="has no color_topic /nope; it has /camera"):
        open_recording(bag, TopicSettings(color_topic="/nope"))
    (tmp_path / "junk.bag").write_text("junk")
    with pytest.raises(PerceptionError, match=r"junk\.bag cannot be read"):
        open_recording(tmp_path / "junk.bag", ANY)


def test_photos_of_one_name_would_collide(tmp_path):
    write_image(tmp_path / "a.png", np.zeros((4, 4, 3), np.uint8))
    shutil.copy(tmp_path / "a.png", tmp_path / "a.JPG")
    with pytest.raises(PerceptionError, match="2 images named 'a'"):
        open_recording(tmp_path, ANY)


def test_a_phone_photo_is_turned_upright(tmp_path):
    jpeg = cv2.imencode(".jpg", np.zeros((8, 16, 3), np.uint8))[1].tobytes()
    exif = b"Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0"  # Orientation 6.
    (tmp_path / "é.jpg").write_bytes(jpeg[:2] + b"\xff\xe1" + (len(exif) + 2).to_bytes(2, "big") + exif + jpeg[2:])
    assert read_color(tmp_path / "é.jpg").shape == (16, 8, 3)


def test_calibration_files(tmp_path):
    path, camera = tmp_path / "camera.yaml", replace(CAMERA, distortion=(0.1, 1e-5, 0.0, 0.0, 0.0))
    write_camera(path, camera)
    path.write_text(path.read_text().replace("1.0e-05", "1e-5"), encoding="utf-8-sig", newline="\r\n")
    assert read_camera(path) == camera
    transposed = {"image_width": 9, "image_height": 9, "camera_matrix": {"data": CAMERA.matrix.T.ravel().tolist()}}
    path.write_text(str(transposed))
    with pytest.raises(PerceptionError, match="transposing"):
        read_camera(path)
    path.write_text("image_width: 640")
    with pytest.raises(PerceptionError, match=r"camera\.yaml: image_height"):
        read_camera(path)

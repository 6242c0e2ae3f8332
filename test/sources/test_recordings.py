import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import CAMERA

from rgbd_perception.errors import PerceptionError
from rgbd_perception.export.bag_writer import write_bag
from rgbd_perception.image_files import read_color, read_depth, write_image
from rgbd_perception.settings import PerceptionSettings, TopicSettings
from rgbd_perception.sources.calibration import read_camera, write_camera
from rgbd_perception.sources.recordings import open_recording

ANY, IN_WORLD = TopicSettings(), PerceptionSettings(target_frame="world")
HEIC = Path(__file__).parent / "files/tiled.heic"
"""As an iPhone stores a photo: in tiles of 512 px, on its side. Its quarters are red, green, blue and white."""


def test_a_bag_gives_back_its_frames_and_poses(bag, shots):
    for frame, shot in zip(open_recording(bag, IN_WORLD), shots, strict=True):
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
    assert [frame.blindness is None for frame in open_recording(tmp_path / "bag", IN_WORLD)] == [True, False, False]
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


BARREL, FISHEYE = (-0.3, 0.08, 0, 0, 0), (0.17, -0.03, 0.01, 0)
ROS_HEAD = "image_width: 960\nimage_height: 540\ncamera_matrix: {data: [540, 0, 479.5, 0, 540, 269.5, 0, 0, 1]}\n"


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (f"distortion_coefficients: {list(BARREL)}\ncalibration_time: noon\nrms: 0.2", ("plumb_bob", BARREL)),
        (f"camera_model: plumb_bob\ndistortion_coefficients: {list(BARREL)}", ("plumb_bob", BARREL)),
        (f"camera_model: fisheye\ndistortion_coefficients: {list(FISHEYE)}", ("equidistant", FISHEYE)),
        (f"fisheye_model: 1\ndistortion_coefficients: {list(FISHEYE)}", ("equidistant", FISHEYE)),
        ("camera_name: a\nprojection_matrix: {data: []}\nbinning_x: 0\nroi: {do_rectify: false}", ("plumb_bob", ())),
        ("distortion_coefficents: {data: [0.1, 0, 0, 0]}", "is it distortion_coefficients"),
        ("Distortion_Model: equidistant", "is it distortion_model"),
        ("distortion_coefficients: {values: [0.1, 0, 0, 0]}", "distortion_coefficients data"),
        ("D: [0.1, 0, 0, 0]", "key D is not known"),
        ("k1: 0.1", "key k1 is not known"),
        ("kc: [0.1, 0, 0, 0]", "key kc is not known"),
        ("camera_model: omni", "'omni' is not supported"),
        ("camera_model: fisheye\ndistortion_model: plumb_bob", "remove one"),
    ],
)
def test_no_key_that_describes_the_lens_is_passed_over(tmp_path, lines, expected):
    (tmp_path / "camera.yaml").write_text(ROS_HEAD + lines)
    if isinstance(expected, str):
        with pytest.raises(PerceptionError, match=rf"camera\.yaml: .*{expected}"):
            read_camera(tmp_path / "camera.yaml")
    else:
        assert read_camera(tmp_path / "camera.yaml") == replace(
            CAMERA, distortion_model=expected[0], distortion=expected[1]
        )


@pytest.mark.parametrize("first_line", ["%YAML:1.0", "%YAML:1.0\n---", "%YAML 1.2\n---"])
def test_a_calibration_that_opencv_wrote(tmp_path, first_line):
    path = tmp_path / "camera.yaml"
    file = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    values = {"image_width": 960, "image_height": 540, "camera_matrix": CAMERA.matrix, "avg_reprojection_error": 0.2}
    for key, value in (values | {"distortion_coefficients": np.array([BARREL]).T}).items():
        file.write(key, value)
    file.release()
    path.write_text(first_line + path.read_text().split("---")[1], newline="\r\n")
    assert read_camera(path) == replace(CAMERA, distortion=BARREL)


def test_a_folder_passes_the_same_checks_as_topics(tmp_path, caplog):
    sizes = {"a": ((54, 96), (54, 96)), "b": ((54, 96), (27, 48)), "c": ((54, 96), (48, 64)), "d": ((27, 48), (27, 48))}
    for name, (color, depth) in sizes.items():
        write_image(tmp_path / f"color/{name}.png", np.zeros((*color, 3), np.uint8))
        write_image(tmp_path / f"depth/{name}.png", np.full(depth, 800, np.uint16))
    assert "no camera.yaml" in next(iter(open_recording(tmp_path, ANY))).fault
    write_camera(tmp_path / "camera.yaml", CAMERA.resized(96, 54))
    a, b, c, d = (frame.fault for frame in open_recording(tmp_path, ANY))
    assert a is None and b is None and "must be aligned" in c and "calibration is for 96x54" in d
    write_camera(tmp_path / "camera.yaml", replace(CAMERA.resized(48, 27), width=96, height=54))
    assert "about 48x27" in next(iter(open_recording(tmp_path, ANY))).fault
    assert "about 48x27" in caplog.text


def test_a_bag_whose_stamps_never_change_gives_no_3d_at_all(shots, tmp_path):
    write_bag(tmp_path / "bag", [replace(shot.frame, stamp_ns=10**9) for shot in shots[:3]])
    assert ["their stamps do not" in frame.fault for frame in open_recording(tmp_path / "bag", ANY)] == [True] * 3


def test_bad_files_in_a_folder_are_skipped_by_name(tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8)
    for name in "az":
        write_image(tmp_path / f"{name}.png", noise)
    data = (tmp_path / "a.png").read_bytes()
    bad = {"cut.png": data[:999], "empty.jpg": b"", "flipped.png": data[:999] + b"?" + data[1000:]}
    for name, content in (bad | {"half.heic": HEIC.read_bytes()[:-300]}).items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "link.png").symlink_to("gone.png")
    (tmp_path / "nested.png").mkdir()
    recording = open_recording(tmp_path, ANY)
    assert [frame.name for frame in recording if np.array_equal(frame.color, noise)] == ["a", "z"]
    for name, why in zip([*bad, "half.heic", "link.png", "nested.png"], recording.skipped, strict=True):
        assert name in why


@pytest.mark.parametrize("seed", range(10))
def test_damaged_depth_is_never_read_as_other_depth(tmp_path, seed):
    rng, path = np.random.default_rng(seed), tmp_path / "depth.png"
    write_image(path, rng.integers(700, 720, (32, 32), dtype=np.uint16))
    data = bytearray(path.read_bytes())
    data[rng.integers(len(data) - 12)] ^= 16
    path.write_bytes(data)
    with pytest.raises(PerceptionError, match=r"depth\.png"):
        read_depth(path)


@pytest.mark.parametrize("name", ["IMG_1.HEIC", "renamed.jpg"])
def test_an_iphone_photo_is_read_whole_and_upright(tmp_path, name):
    shutil.copy(HEIC, tmp_path / name)
    for path in (tmp_path, tmp_path / name):
        (frame,) = open_recording(path, ANY)
        assert frame.size == (768, 1024)
        quarters = [[(30, 30, 220), (220, 30, 30)], [(230, 230, 230), (30, 200, 30)]]
        np.testing.assert_allclose(frame.color[256::512, 192::384], quarters, atol=8)


def test_a_raw_photo_is_named_unless_its_jpeg_is_there(tmp_path):
    for name in ("a.DNG", "b.DNG"):
        (tmp_path / name).touch()
    for path in (tmp_path, tmp_path / "a.DNG"):
        with pytest.raises(PerceptionError, match=r"a\.DNG is in a format that is not read"):
            open_recording(path, ANY)
    write_image(tmp_path / "a.jpg", np.zeros((4, 4, 3), np.uint8))
    recording = open_recording(tmp_path, ANY)
    assert [frame.name for frame in recording] == ["a"]
    assert ["b.DNG" in why for why in recording.skipped] == [True]


def test_a_heic_beside_its_converted_copy_is_one_photo(tmp_path):
    shutil.copy(HEIC, tmp_path / "IMG_1.HEIC")
    write_image(tmp_path / "IMG_1.jpg", np.zeros((4, 4, 3), np.uint8))
    assert [frame.size for frame in open_recording(tmp_path, ANY)] == [(4, 4)]


@pytest.mark.parametrize(
    ("suffix", "codec", "damage"),
    [
        (suffix, codec, damage)
        for suffix, codec in ((".mp4", "mp4v"), (".avi", "MJPG"), (".mkv", "mp4v"))
        for damage in ("none", "hole", "start", "cut")
        if (suffix, damage) != (".mp4", "cut")  # Its index is at its end, so it does not open.
    ],
)
def test_a_video_is_read_past_damage_which_is_named(tmp_path, suffix, codec, damage):
    path, rng = tmp_path / f"row{suffix}", np.random.default_rng(0)
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 30, (96, 64))
    for _ in range(90):
        video.write(rng.integers(256, size=(64, 96, 3), dtype=np.uint8))
    video.release()
    data = bytearray(path.read_bytes())
    tenth = len(data) // 10
    if damage == "cut":
        del data[7 * tenth :]
    elif damage != "none":
        start = 4 * tenth if damage == "hole" else tenth // 4
        data[start : start + tenth] = bytes(tenth)
    path.write_bytes(data)
    recording = open_recording(path, ANY)
    names = [frame.name for frame in recording]
    assert names == sorted(set(names))
    if damage == "none":
        assert len(names) == 90 and not recording.skipped
    else:
        assert 55 <= len(names) < 90 and path.name in recording.skipped[0]

"""One recording, stored in each way that recorders store it, whole and as a power loss leaves it."""

import shutil
import sqlite3

import numpy as np
import pytest
from helpers import CAMERA, ball
from rosbags.convert import convert

from rgbd_perception.export.bag_writer import BagWriter, messages, write_bag
from rgbd_perception.frame import RgbdFrame, to_millimetres
from rgbd_perception.settings import PerceptionSettings, TopicSettings
from rgbd_perception.sources.recordings import open_recording

COUNT, SMALL = 24, CAMERA.resized(192, 108)
FRAMES = [
    RgbdFrame(
        np.random.default_rng(n).integers(256, size=(108, 192, 3), dtype=np.uint8),
        np.full((108, 192), 1 + n / 100),
        SMALL,
        10**9 + n * 33_333_333,
        pose=np.eye(4),
    )
    for n in range(COUNT)
]
STORAGES = [
    ("mcap", None, "file"),
    ("mcap", "zstd", "storage"),
    ("mcap", "zstd", "file"),
    ("sqlite3", None, "file"),
    ("sqlite3", "zstd", "message"),
    ("sqlite3", "zstd", "file"),
    ("ros1", None, "file"),
    ("ros1", "bz2", "file"),
    ("ros1", "lz4", "file"),
]


def record(folder, storage, compression=None, mode="file", frames=FRAMES, name="row"):
    """Gives the bag, and its one storage file."""
    plain, path = folder / f"{name}.plain", folder / (f"{name}.bag" if storage == "ros1" else name)
    write_bag(plain, frames)
    storage = "sqlite3" if storage == "ros1" else storage
    convert([plain], path, storage, 8, compression, mode, None, None, (), (), (), ())
    shutil.rmtree(plain)
    return path, path if path.is_file() else next(file for file in path.iterdir() if file.name != "metadata.yaml")


def read(path, **topics):
    """How many frames come, each of which must be the one recorded."""
    frames = list(open_recording(path, PerceptionSettings(target_frame="world", **topics)))
    for frame, recorded in zip(frames, FRAMES, strict=False):
        assert np.array_equal(frame.color, recorded.color)
        np.testing.assert_allclose(frame.depth_m, recorded.depth_m, atol=1e-6)
        assert frame.pose is not None
    return len(frames)


@pytest.mark.parametrize(("storage", "compression", "mode"), STORAGES)
def test_whole_then_without_metadata_then_cut_short(storage, compression, mode, tmp_path, caplog):
    path, file = record(tmp_path, storage, compression, mode)
    assert read(path) == COUNT
    if path.is_dir():
        (path / "metadata.yaml").unlink()
        assert read(path) == read(file) == COUNT
    assert not caplog.text
    data = file.read_bytes()
    file.write_bytes(data[: int(0.8 * len(data))])
    # bz2 gives nothing of a 900 KB block that is not whole.
    assert (0.4 if compression == "bz2" else 0.6) * COUNT <= read(path) < COUNT
    assert "was cut short" in caplog.text


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("storage", ["mcap", "sqlite3", "ros1"])
def test_a_cut_anywhere_loses_only_what_follows_it(storage, seed, tmp_path):
    path, file = record(tmp_path, storage, frames=FRAMES[:8])
    data, last = file.read_bytes(), FRAMES[2 + seed].color.tobytes()
    ends = data.index(last[-40:]) + 40
    file.write_bytes(data[: ends + np.random.default_rng(seed).integers(9000, 30000)])
    assert read(path) == 3 + seed


def test_a_ros1_bag_that_was_still_being_written(tmp_path):
    """Its open chunk states a length of 0."""
    _, file = record(tmp_path, "ros1", frames=FRAMES[:3])
    data = bytearray(file.read_bytes())
    chunk = data.index(b"op=\x05") - 8
    length = chunk + 4 + int.from_bytes(data[chunk : chunk + 4], "little")
    end = length + 4 + int.from_bytes(data[length : length + 4], "little")
    data[length : length + 4] = bytes(4)
    (tmp_path / "row.bag.active").write_bytes(data[:end])
    assert read(tmp_path / "row.bag.active") == 3


def test_messages_that_are_still_in_the_write_ahead_log(tmp_path):
    _, file = record(tmp_path, "sqlite3")
    database = sqlite3.connect(file)
    rows = database.execute("SELECT * FROM messages WHERE id > 40").fetchall()
    database.executescript("DELETE FROM messages WHERE id > 40; PRAGMA journal_mode=WAL; PRAGMA wal_autocheckpoint=0")
    database.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", rows)
    database.commit()
    left = shutil.copytree(file.parent, tmp_path / "after the power loss?", ignore=shutil.ignore_patterns("*-shm"))
    database.close()
    assert read(left) == COUNT


@pytest.mark.parametrize("storage", ["mcap", "sqlite3", "ros1"])
def test_a_split_bag_plays_in_order(storage, tmp_path):
    (tmp_path / "split").mkdir()
    for number in range(12):
        file = record(tmp_path, storage, frames=FRAMES[2 * number : 2 * number + 2], name=f"part{number}")[1]
        file.rename(tmp_path / "split" / f"row_{number}{file.suffix}")
    assert read(tmp_path / "split") == COUNT


def test_a_missing_part_and_an_empty_last_part_are_named(tmp_path, caplog):
    path, file = record(tmp_path, "mcap")
    listing = path / "metadata.yaml"
    listing.write_text(listing.read_text().replace(f"- {file.name}", f"- {file.name}\n  - row_1.mcap", 1))
    (path / "row_2.mcap").touch()
    assert read(path) == COUNT
    assert "lacks row_1.mcap" in caplog.text and "row_2.mcap was cut short" in caplog.text


def test_unaligned_depth_in_a_bag_is_registered(tmp_path):
    centre, shift, lens = np.array([0.1, 0.05, 0.7]), np.eye(4), CAMERA.resized(640, 360)
    shift[0, 3] = -0.05
    color, _, skin = ball(centre)
    depth_mm = to_millimetres(ball(centre - shift[:3, 3], camera=lens)[1])
    bag = BagWriter(tmp_path / "bag")
    in_color, in_depth = messages.header(10**9, "color"), messages.header(10**9, "depth")
    topics = {
        "tf_static": messages.make("tf2_msgs/TFMessage", transforms=[messages.transform(shift, "color", "depth")]),
        "depth/camera_info": messages.camera_info(lens, in_depth),
        "depth/image_raw": messages.image(depth_mm, in_depth),
        "color/camera_info": messages.camera_info(CAMERA, in_color),
        "color/image_raw": messages.image(color, in_color),
    }
    bag.write(topics, 10**9)
    bag.close()
    (frame,) = open_recording(tmp_path / "bag", TopicSettings())
    assert np.mean(np.abs(frame.depth_m[skin] - 0.68) < 0.03) > 0.97

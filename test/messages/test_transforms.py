import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from rgbd_perception.errors import PerceptionError
from rgbd_perception.export.bag_writer import messages
from rgbd_perception.messages.transforms import TransformBuffer


def pose(translation=(0, 0, 0), rotation_vector=(0, 0, 0)):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_rotvec(rotation_vector).as_matrix(), translation
    return matrix


def link(parent, child, matrix, stamp_ns=0):
    return messages.transform(matrix, parent, child, stamp_ns)


@pytest.mark.parametrize("seed", range(10))
def test_any_two_frames_of_a_tree(seed):
    rng = np.random.default_rng(seed)
    buffer, in_root = TransformBuffer(), [np.eye(4)]
    for child in range(1, 8):
        parent, step = rng.integers(child), pose(*rng.normal(size=(2, 3)))
        buffer.add(link(f"/{parent}", str(child), step), static=True)
        in_root.append(in_root[parent] @ step)
    a, b = rng.integers(8, size=2)
    np.testing.assert_allclose(buffer.lookup(str(a), str(b), 123), np.linalg.inv(in_root[a]) @ in_root[b], atol=1e-9)


def test_a_moving_wrist_is_interpolated_and_never_extrapolated():
    buffer = TransformBuffer()
    buffer.add(link("base", "wrist", pose(), 100), static=False)
    buffer.add(link("base", "wrist", pose((4, 0, 0), (0, 0, 2)), 200), static=False)
    np.testing.assert_allclose(buffer.lookup("base", "wrist", 125), pose((1, 0, 0), (0, 0, 0.5)), atol=1e-9)
    for stamp_ns in (99, 201):
        with pytest.raises(PerceptionError, match="no pose of 'wrist'"):
            buffer.lookup("base", "wrist", stamp_ns)
    with pytest.raises(PerceptionError, match="does not connect"):
        buffer.lookup("map", "wrist", 150)


def test_time_going_back_forgets_the_old_poses():
    buffer = TransformBuffer()
    for stamp_ns, x in ((500, 9), (600, 9), (100, 1)):
        buffer.add(link("base", "wrist", pose((x, 0, 0)), stamp_ns), static=False)
    assert buffer.lookup("base", "wrist", 100)[0, 3] == 1
    with pytest.raises(PerceptionError):
        buffer.lookup("base", "wrist", 300)

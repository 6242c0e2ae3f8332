"""Faults that show only from one frame to the next: stamps that stand still, and images that do."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import RgbdFrame
from rgbd_perception.messages.poses import Tf, known_pose
from rgbd_perception.messages.transforms import ancestors

MOVED_M = 0.01
"""The camera has moved when what it sees at arm's length should have shifted by more than this."""
VIEW = np.array([[0, 0, 0, 1], [0, 0, 1, 1], [0.5, 0, 1, 1]], float).T
"""The camera's origin, and two points 1 m before it."""
NEW_STAMPS_TO_TRUST = 2
"""Stamps that change only now and then, such as whole seconds, never give two new ones in a row."""


@dataclass
class _Stream:
    """The latest image of colour or of depth."""

    name: str
    pixels: np.ndarray | None = None
    stamp_ns: int = 0
    had_tf: bool = True
    """If not, a pose at its stamp is later interpolated across a gap in TF, and proves no motion."""
    first_poses: dict[str, np.ndarray] = field(default_factory=dict)
    """Where the camera was when this image first came, in each frame of reference."""

    def shows(self, pixels: np.ndarray) -> bool:
        # A sensor's noise shows in any few rows, so whole images are rarely compared.
        last = self.pixels
        return last is not None and np.array_equal(last[::32], pixels[::32]) and np.array_equal(last, pixels)


class Repeats:
    def __init__(self, tf: Tf, target_frame: str, fixed_frame: str) -> None:
        self._tf, self._target_frame, self._fixed_frame = tf, target_frame.lstrip("/"), fixed_frame
        self._color, self._depth = _Stream("colour"), _Stream("depth")
        self._new_stamps_needed = 0

    def distrust_stamps(self) -> None:
        self._new_stamps_needed = NEW_STAMPS_TO_TRUST

    def check(self, frame: RgbdFrame) -> None:
        """Raises PerceptionError. One pair that is sent again and again, by a camera at rest, passes."""
        assert frame.stamp_ns is not None and frame.depth_m is not None
        images = (self._color, frame.color), (self._depth, frame.depth_m)
        repeated = [stream.shows(pixels) for stream, pixels in images]
        if self._color.pixels is not None and frame.stamp_ns != self._color.stamp_ns:
            self._new_stamps_needed = max(self._new_stamps_needed - 1, 0)
        elif self._color.pixels is not None and not all(repeated):
            self.distrust_stamps()

        frozen = []
        for (stream, pixels), is_repeat in zip(images, repeated, strict=True):
            if not is_repeat:
                stream.first_poses.clear()
            # A blank image, such as the depth of a simulated wall, is the same from everywhere.
            elif self._has_moved(stream, frame.frame_id, frame.stamp_ns) and np.ptp(pixels, axis=(0, 1)).any():
                frozen.append(stream.name)
            stream.pixels, stream.stamp_ns, stream.had_tf = pixels, frame.stamp_ns, not frame.fault

        if self._new_stamps_needed:
            raise PerceptionError(
                "the images change but their stamps do not, so colour, depth and TF cannot be matched: "
                "make the driver stamp each image with the time at which it was taken"
            )
        if frozen:
            raise PerceptionError(
                f"the camera repeats one {frozen[0]} image while TF says that it moves: "
                "restart the camera's driver, or mend TF if the camera is at rest"
            )

    def _has_moved(self, stream: _Stream, frame_id: str, stamp_ns: int) -> bool:
        """The pose at the last stamp counts too, as that at the newest may not have been published yet."""
        moved = False
        for reference in self._references(frame_id, stamp_ns):
            for stamp in (stream.stamp_ns, stamp_ns) if stream.had_tf else (stamp_ns,):
                if (pose := known_pose(self._tf, reference, frame_id, stamp)) is not None:
                    first = stream.first_poses.setdefault(reference, pose)
                    moved |= bool(np.linalg.norm((pose - first) @ VIEW, axis=0).max() > MOVED_M)
        return moved

    def _references(self, frame_id: str, stamp_ns: int) -> set[str]:
        """The frames in which to look for motion. Those above `odom` jump while the robot is at rest (REP 105)."""
        above = ancestors(frame_id, self._tf.parents(stamp_ns))[1:]
        references = {self._target_frame} & set(above)
        if self._fixed_frame:
            references.add(self._fixed_frame)
        elif above:
            references.add(next((name for name in above if name.endswith("odom")), above[-1]))
        return references

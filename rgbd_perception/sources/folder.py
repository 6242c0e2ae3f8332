"""Frame folders, folders of photos, and single photos."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import RgbdFrame
from rgbd_perception.image_files import UNREAD_SUFFIXES, images_in, read_color, read_depth
from rgbd_perception.messages.gate import admit, fitted
from rgbd_perception.sources.calibration import read_camera
from rgbd_perception.sources.notes import Notes


def unread(path: Path) -> str:
    return f"{path} is in a format that is not read: export it as JPEG or PNG"


def _unread_photos(folder: Path, photos: list[Path]) -> list[Path]:
    """But for raw files whose JPEG lies beside them."""
    names = {photo.stem for photo in photos}
    return sorted(p for p in folder.glob("[!.]*") if p.suffix.lower() in UNREAD_SUFFIXES and p.stem not in names)


class FolderSource(Notes):
    """Iterating skips a frame that cannot be read, and gives no 3D to one whose parts do not fit together."""

    is_sequence = False
    length_is_exact = True
    rate = None

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._root = path if (path / "color").is_dir() else None
        folder = path / "color" if self._root else path
        self.photos = [path] if path.is_file() else images_in(folder)
        self._unread = [] if path.is_file() else _unread_photos(folder, self.photos)
        if not self.photos and self._unread:
            raise PerceptionError(unread(self._unread[0]))
        if not self.photos:
            raise PerceptionError(f"{path} holds no images, no color/ folder with images, and no bag")
        name, count = Counter(photo.stem for photo in self.photos).most_common(1)[0]
        if count > 1:
            raise PerceptionError(f"{path} holds {count} images named '{name}', whose results would collide")
        calibration = path / "camera.yaml"
        self.camera = read_camera(calibration) if calibration.is_file() else None

    def __len__(self) -> int:
        return len(self.photos)

    def __iter__(self) -> Iterator[RgbdFrame]:
        for file in self._unread:
            self.skip(unread(file))
        for photo in self.photos:
            try:
                color, depth_m = self._pixels(photo)
            except PerceptionError as error:
                if len(self.photos) == 1:
                    raise
                self.skip(str(error))
                continue
            frame = admit(RgbdFrame(color, name=photo.stem), self.camera, depth_m)
            if depth_m is not None and self.camera is None:
                frame = replace(frame, fault="there is depth but no camera.yaml: put the calibration beside color/")
            self.note_fault(frame)
            yield frame

    def companion(self, photo: Path, kind: str) -> Path | None:
        """The photo's file in `depth`, `labels` or `clean`, if it has one."""
        path = self._root / kind / f"{photo.stem}.png" if self._root else None
        return path if path and path.is_file() else None

    def _pixels(self, photo: Path) -> tuple[np.ndarray, np.ndarray | None]:
        depth = self.companion(photo, "depth")
        return read_color(photo), read_depth(depth) if depth else None

    def read(self, photo: Path) -> RgbdFrame:
        """For training, which must not lose a frame's depth unnoticed: what does not fit raises."""
        color, depth_m = self._pixels(photo)
        depth_m = None if depth_m is None else fitted(depth_m, (color.shape[1], color.shape[0]))
        try:
            return RgbdFrame(color, depth_m, self.camera, name=photo.stem)
        except PerceptionError as error:
            raise PerceptionError(f"{photo}: {error}") from None

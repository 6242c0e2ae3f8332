"""Frame folders, folders of photos, and single photos."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import RgbdFrame
from rgbd_perception.image_files import images_in, read_color, read_depth
from rgbd_perception.sources.calibration import read_camera

log = logging.getLogger(__name__)


class FolderSource:
    """Iterating skips a frame that cannot be read, with a warning."""

    is_sequence = False
    length_is_exact = True
    rate = None

    def __init__(self, path: Path) -> None:
        self._root = path if (path / "color").is_dir() else None
        self.photos = [path] if path.is_file() else images_in(path / "color" if self._root else path)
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
        if self._root and self.camera is None and (self._root / "depth").is_dir():
            log.warning("%s has depth but no camera.yaml, so fruit get no position", self._root)
        for photo in self.photos:
            try:
                yield self.read(photo)
            except PerceptionError as error:
                if len(self.photos) == 1:
                    raise
                log.warning("skipped: %s", error)

    def companion(self, photo: Path, kind: str) -> Path | None:
        """The photo's file in `depth`, `labels` or `clean`, if it has one."""
        path = self._root / kind / f"{photo.stem}.png" if self._root else None
        return path if path and path.is_file() else None

    def read(self, photo: Path) -> RgbdFrame:
        depth = self.companion(photo, "depth")
        color, depth_m = read_color(photo), read_depth(depth) if depth else None
        try:
            return RgbdFrame(color, depth_m, self.camera, name=photo.stem)
        except PerceptionError as error:
            raise PerceptionError(f"{photo}: {error}") from None

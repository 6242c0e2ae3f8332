"""What a recording tells its user while it is read."""

from __future__ import annotations

import logging
from pathlib import Path

from rgbd_perception.frame import RgbdFrame

log = logging.getLogger(__name__)


class Notes:
    """Each thing is logged once, however often it happens and however often the recording is played."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.skipped: list[str] = []
        """A sentence for each file or frame that could not be read, so far."""
        self._faults: set[str] = set()

    def skip(self, why: str) -> None:
        if why not in self.skipped:
            self.skipped.append(why)
            log.warning("skipped: %s", why)

    def note_fault(self, frame: RgbdFrame) -> None:
        if frame.fault and frame.fault not in self._faults:
            self._faults.add(frame.fault)
            log.warning("%s: no 3D results: %s", self.path, frame.fault)

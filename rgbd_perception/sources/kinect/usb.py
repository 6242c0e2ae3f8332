"""Whether a Kinect V2 is plugged in so that its driver can use it."""

from __future__ import annotations

import os
from pathlib import Path

from rgbd_perception.errors import PerceptionError

VENDOR, CAMERAS = "045e", ("02c4", "02d8")
SUPER_SPEED_MBIT = 5000


def check_usb(root: Path = Path("/")) -> str:
    nodes = []
    for device in (path.parent for path in root.glob("sys/bus/usb/devices/*/idVendor")):
        about = {
            name: (device / name).read_text().strip() for name in ("idVendor", "idProduct", "speed", "busnum", "devnum")
        }
        if about["idVendor"] == VENDOR and about["idProduct"] in CAMERAS:
            nodes.append(root / f"dev/bus/usb/{int(about['busnum']):03d}/{int(about['devnum']):03d}")
            if float(about["speed"]) < SUPER_SPEED_MBIT:
                raise PerceptionError("the Kinect V2 is on a USB 2 port or cable: move it to USB 3")
            if not os.access(nodes[-1], os.R_OK | os.W_OK):
                raise PerceptionError(
                    f"{nodes[-1]} cannot be opened: copy libfreenect2's platform/linux/udev/90-kinect2.rules to "
                    "/etc/udev/rules.d and plug the camera in again; in Docker, share /dev/bus/usb"
                )
    if not nodes:
        raise PerceptionError("no Kinect V2 is on the USB bus: plug in its power adapter and a USB 3 cable")
    return f"Kinect V2 at {', '.join(map(str, nodes))}"

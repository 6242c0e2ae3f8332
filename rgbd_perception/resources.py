"""Where the shipped weights and settings are."""

from __future__ import annotations

from pathlib import Path

from rgbd_perception.errors import PerceptionError


def resource(relative: str) -> Path:
    """Beside the package in a checkout; under share/ in an installation by pip or colcon."""
    parents = Path(__file__).resolve().parents
    for root in (parents[1], *(parent / "share" / "rgbd_perception" for parent in parents)):
        if (root / "package.xml").is_file():
            return root / relative
    raise PerceptionError(f"the installation in {parents[0]} lacks share/rgbd_perception: install it again")


def shipped_weights(network: str) -> Path:
    return resource(f"models/{network}.safetensors")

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


def weights_path(name: str, network: str) -> Path:
    """A checkpoint's path. Nothing, `shipped` and `permissive` stand for those in models/."""
    suffix = {"": "", "shipped": "", "permissive": "_permissive"}.get(name)
    return Path(name).expanduser() if suffix is None else resource(f"models/{network}{suffix}.safetensors")

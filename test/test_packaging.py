"""What an installation holds. The other tests run from the checkout, so they would not miss a file."""

import runpy
from pathlib import Path

import pytest
import setuptools

ROOT = Path(__file__).parents[1]


@pytest.fixture
def declared(monkeypatch):
    arguments = {}
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(setuptools, "setup", arguments.update)
    runpy.run_path("setup.py")
    return arguments


def files_in(*folders):
    found = (path for folder in folders for path in Path(folder).rglob("*"))
    return {path for path in found if path.is_file() and "__pycache__" not in path.parts}


def test_every_folder_of_the_package_is_installed(declared):
    assert {".".join(file.parent.parts) for file in files_in("rgbd_perception")} == set(declared["packages"])


def test_every_setting_and_weight_is_installed_where_the_checkout_has_it(declared):
    installed = {Path(folder, Path(file).name) for folder, files in declared["data_files"] for file in files}
    assert installed >= {"share/rgbd_perception" / file for file in files_in("config", "launch", "models")}

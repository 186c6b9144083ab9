"""The archive for Install Extension from File, with the paths that Slicer 5.12 expects."""

import os
import subprocess
from pathlib import Path

import pytest
import slicer

from Testing.extension import scenes
from Testing.helpers import requirements

# A user name has at most 20 characters.
WINDOWS_INSTALL_DIRECTORY = (
    f"C:/Users/{'u' * 20}/AppData/Local/slicer.org/3D Slicer 5.12.4"
    "/slicer.org/Extensions-34000/RadiomicStability"
)


def list_files(directory):
    files = (file for file in directory.rglob("*") if "__pycache__" not in file.parts)
    return {file.relative_to(directory) for file in files if file.is_file()}


def build_and_extract(directory, *arguments):
    """Unpack with Slicer's own archive reader, and return the directory that Slicer would install.

    The assertions are the requirements of qSlicerExtensionsManagerModel::installExtension.
    """
    script = requirements.ROOT / "Packaging" / "build_extension.py"
    command = [scenes.PYTHON, script, "--out", directory, *arguments]
    archive, names = subprocess.check_output(command, text=True).strip(), []
    assert slicer.vtkArchive.ListArchive(archive, names)
    # The first description names the extension, and the first entry the directory to install.
    description = next(name for name in names if name.endswith(".s4ext"))
    assert Path(description).stem == "RadiomicStability"
    root_name, separator, _ = names[0].partition("/")
    assert separator
    assert all(name.startswith(f"{root_name}/") and name.isascii() for name in names)
    if not arguments:
        assert max(len(f"{WINDOWS_INSTALL_DIRECTORY}/{name}") for name in names) <= 259
    (destination := directory / "extracted").mkdir()
    assert slicer.vtkArchive.UnZip(archive, str(destination))
    return destination / root_name


@pytest.mark.parametrize(
    ("arguments", "prefix"),
    [
        ((), ""),
        (("--macos-revision", "34000"), "Slicer.app/Contents/Extensions-34000/RadiomicStability"),
    ],
)
def test_archive_has_description_and_module(tmp_path, arguments, prefix):
    root = build_and_extract(tmp_path, *arguments) / prefix
    description = (root / "share/Slicer-5.12/RadiomicStability.s4ext").read_text()
    assert {"depends NA", "category Quantification"} < set(description.splitlines())
    modules = root / "lib/Slicer-5.12/qt-scripted-modules"
    assert [file.name for file in modules.glob("*.py")] == ["RadiomicStability.py"]
    if installed_tree := os.environ.get("SLICER_HOST_INSTALLED"):
        assert list_files(modules) == list_files(Path(installed_tree))


def test_module_starts_from_archive(tmp_path):
    modules = build_and_extract(tmp_path) / "lib/Slicer-5.12/qt-scripted-modules"
    command = scenes.build_headless_command(modules / "Resources/radstab.py", "--version")
    environment = command["env"] | {"PYTHONPATH": f"{modules}{os.pathsep}{requirements.ROOT}"}
    subprocess.run(command["args"], env=environment, check=True)
    assert (modules / "RadiomicStabilitySlicer/worker/__pycache__").exists()

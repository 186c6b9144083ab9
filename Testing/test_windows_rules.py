"""Checks that Testing/windows_rules imposes its rules on a process."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="the rules read /proc")
@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("open('x' * 250, 'w')", "too long for Windows"),
        ("file = open('a', 'w'); open('b', 'w').close(); os.replace('b', 'a')", "file is open"),
        ("os.mkdir('x' * (247 - len(os.getcwd())))", "too long for Windows"),
        ("os.mkdir('d'); file = open('d/a', 'w'); os.rename('d', 'e')", "file is open"),
        ("os.mkdir('d'); file = open('d/a', 'w'); shutil.rmtree('d')", "file is open"),
        ("os.fork()", "cannot fork"),
    ],
)
def test_rule_rejects_operation(tmp_path, statement, message):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).with_name("windows_rules"))}
    command = [sys.executable, "-c", f"import os, shutil; {statement}"]
    process = subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
    )
    assert message in process.stderr

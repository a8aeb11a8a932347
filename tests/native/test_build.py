"""The kernels that run are those of this tree, and an unbuilt tree says what to do."""

import runpy
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
NATIVE = ROOT / "sklearn_linear_book" / "_native"


@pytest.mark.kernels
def test_every_kernel_is_imported_from_this_tree():
    """Otherwise the tests of a special build could pass on the ordinary one."""
    names = [f"sklearn_linear_book._native.{pyx.stem}" for pyx in NATIVE.glob("*.pyx")]
    folders = {Path(import_module(name).__file__).resolve().parent for name in names}
    assert folders == {NATIVE}


def test_an_unbuilt_tree_names_the_fix(tmp_path):
    unbuilt = shutil.ignore_patterns("*.so", "*.pyd")
    shutil.copytree(NATIVE, tmp_path / "_native", ignore=unbuilt)
    command = [sys.executable, "-c", "import _native"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "ImportError" in result.stderr and "make kernels" in result.stderr


def test_a_kernel_depends_on_what_it_includes_and_on_nothing_else(
    tmp_path, monkeypatch
):
    pytest.importorskip("Cython")
    monkeypatch.chdir(tmp_path)
    setup = runpy.run_path(str(ROOT / "setup.py"))
    (folder := setup["NATIVE"]).mkdir(parents=True)
    needed = {
        "loop.pxd": "",
        "types.pxd": 'cdef extern from "inner.h":',
        "outer.h": '#include <math.h>\n#include "deep.h"',
        "inner.h": "",
        "deep.h": '#include "outer.h"',
    }
    source = 'from .types cimport index\ncdef extern from "outer.h" nogil:'
    for name, text in (needed | {"loop.pyx": source, "other.h": ""}).items():
        (folder / name).write_text(text)
    assert setup["included_by"](folder / "loop.pyx") == {folder / n for n in needed}

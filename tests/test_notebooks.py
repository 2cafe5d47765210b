"""The notebooks run, and the package is what they export."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import NOTEBOOKS, ROOT, fresh_processes


def cells(path, kind="code"):
    return [cell for cell in json.loads(path.read_bytes())["cells"] if cell["cell_type"] == kind]


def source(path, kind="code"):
    return "\n".join("".join(cell["source"]) for cell in cells(path, kind))


def execute(path):
    from joblib.externals.loky import get_reusable_executor
    from nbdev.test import test_nb

    passed, _ = test_nb(path, cell_timeout=240)
    if "n_jobs=2" in source(path):
        get_reusable_executor(reuse=True).shutdown(kill_workers=True)
    os._exit(0 if passed else 1)  # a normal exit would wait for idle workers


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: str(path.relative_to(ROOT / "nbs")))
def test_notebook_runs(path):
    process = fresh_processes().Process(target=execute, args=(path,))
    process.start()
    process.join()
    assert process.exitcode == 0, f"See the traceback with: nbdev-test --n-workers 0 --path {path}"


def test_notebooks_are_small_and_explained_and_show_no_errors():
    for path in NOTEBOOKS:
        outputs = [output for cell in cells(path) for output in cell["outputs"]]
        assert path.stat().st_size < 400_000 and len(source(path, "markdown").split()) > 40, path
        assert not [o for o in outputs if o["output_type"] == "error" or o.get("name") == "stderr"], path
        if path.parent.name in ("nbs", "topics") and path.stem != "index":
            assert outputs and source(path).count("#| code-summary: Answer") >= 2, f"{path} needs outputs and exercises"


def test_the_package_is_in_step_with_the_notebooks(tmp_path):
    shutil.copytree(ROOT / "nbs", tmp_path / "nbs")
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    subprocess.run([Path(sys.executable).with_name("nbdev-export")], cwd=tmp_path, check=True)
    fresh, present = (
        {p.relative_to(r): p.read_bytes() for p in (r / "soak_nb").rglob("*.py")} for r in (tmp_path, ROOT)
    )
    assert [str(name) for name in fresh.keys() | present.keys() if fresh.get(name) != present.get(name)] == []

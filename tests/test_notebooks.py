"""The notebooks run, and the package is what they export."""

import json
import os
import re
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


def stop_workers():
    from joblib.externals.loky import reusable_executor

    if reusable_executor._executor is not None:
        reusable_executor._executor.shutdown(kill_workers=True)


def execute(path):
    from nbdev.test import test_nb

    passed, _ = test_nb(path, cell_timeout=240)
    stop_workers()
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


PAGES = [path for path in NOTEBOOKS if "engine" not in path.relative_to(ROOT).parts]
UNSEEN = re.compile(
    r"^#\| (hide|export|exporti|default_exp .*|echo: false|include: false|eval: false)$|^show_doc\(", re.M
)


def visible_cells(path):
    """The code that a reader of the site can copy, folded or not, and is meant to run."""
    return [code for cell in cells(path) if not UNSEEN.search(code := "".join(cell["source"]))]


def run_as_script(code, folder):
    os.chdir(folder)
    exec(code, {"__name__": "__main__"})
    stop_workers()
    os._exit(0)


@pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(ROOT / "nbs")))
def test_the_visible_code_runs_when_copied_in_order(path, tmp_path):
    process = fresh_processes().Process(target=run_as_script, args=("\n".join(visible_cells(path)), tmp_path))
    process.start()
    process.join()
    assert process.exitcode == 0


@pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(ROOT / "nbs")))
def test_a_page_hides_its_checks_and_describes_its_figures(path):
    visible = "\n".join(visible_cells(path))
    assert not re.findall(r"\b(?:test_eq|test_close|test_fail|fastcore|nbdev)\b|^assert .*", visible, re.M)
    for cell in cells(path):
        code = "".join(cell["source"])
        if any("image/png" in output.get("data", {}) for output in cell["outputs"]) and "#| hide" not in code:
            assert "#| fig-alt:" in code, code
        if "#| code-summary: Answer" in code:
            assert cell["outputs"], f"This answer shows nothing:\n{code}"

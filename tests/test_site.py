"""The manual lists every page, explains every argument, and leads from each lesson to the next."""

import inspect
import re
from itertools import pairwise

import pytest
import yaml
from helpers import NOTEBOOKS, ROOT
from test_notebooks import source

import soak_nb

NBS = ROOT / "nbs"
COURSE = sorted(NBS.glob("[0-9]*.ipynb"))


def listed(entry):
    """The notebooks that an entry of the sidebar stands for."""
    if isinstance(entry, list):
        return [path for item in entry for path in listed(item)]
    if isinstance(entry, dict):
        return listed(entry.get("contents") or entry["href"])
    found = [path for path in NOTEBOOKS if NBS / entry in path.parents] or list(NBS.glob(entry))
    assert found, f"The sidebar's {entry} is no page"
    return found


def test_the_sidebar_lists_every_page_once():
    sidebar = yaml.safe_load((NBS / "sidebar.yml").read_text(encoding="utf-8"))["website"]["sidebar"]
    assert sorted(listed(sidebar)) == NOTEBOOKS


def test_every_argument_has_a_section_with_an_example():
    page = NBS / "guides/arguments.ipynb"
    prose = source(page, "markdown")
    of_soak, of_nested = (set(inspect.signature(f).parameters) for f in (soak_nb.soak, soak_nb.nested_cv))
    assert set(re.findall(r"^## (\w+)$", prose, re.M)) == of_soak | of_nested | {"nested_cv"}
    assert [name for name in of_soak if not re.search(rf"\b{name}=", source(page) + prose)] == []
    not_taken = re.search(r"takes all of the above but (.*?)\.", prose)[1]
    assert set(re.findall(r"`(\w+)`", not_taken)) == of_soak - of_nested


def test_the_reference_has_every_public_name():
    named = set(re.findall(r"`(\w+)`", source(NBS / "guides/reference.ipynb", "markdown")))
    assert {name for names in soak_nb._HOMES.values() for name in names} <= named


@pytest.mark.parametrize(("lesson", "following"), list(pairwise(COURSE)), ids=lambda path: path.stem)
def test_a_lesson_ends_by_pointing_to_the_next(lesson, following):
    last_paragraph = source(lesson, "markdown").split("## Exercises")[0].strip().splitlines()[-1]
    assert f"({following.name})" in last_paragraph

"""The package is in layers that its folders show, and its public names are all listed."""

import ast
import re

from helpers import NOTEBOOKS, ROOT

import soak_nb

# Lessons, engine modules and whole engine folders. Each layer may import itself and those before it.
LAYERS = {
    "data": ["terminology", "metrics", "engine.data", "engine.drawing", "engine.figure_layout"],
    "splitting": ["folds", "holdouts", "splits", "equal_sizes", "engine.splitting"],
    "learning": [
        "stopping",
        "tuning",
        "topics.adapting",
        "topics.sealing",
        "topics.choosing",
        "engine.learning",
        "engine.lasso",
    ],
    "running": ["nested", "checks", "topics.adapting", "engine.running", "engine.store"],
    "inference": [
        "significance",
        "crossover",
        "comparisons",
        "verdicts",
        "engine.inference",
        "topics.estimates",
        "topics.across_subsets",
        "topics.calibration",
    ],
    "presenting": ["result", "topics.nested_result", "engine.report", "engine.figures"],
    "entry": ["analysis", "engine.outside", "engine.files", "engine.commands", "engine.cli"],
}
PACKAGE = ROOT / "soak_nb"
MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts): path
    for path in PACKAGE.rglob("*.py")
    if not path.name.startswith("_")
}
HOME = {name: home for home, names in soak_nb._HOMES.items() for name in names}


def layer_of(module):
    for layer, members in LAYERS.items():
        if any(module == member or module.startswith(f"{member}.") for member in members):
            return layer
    raise AssertionError(f"Give the module {module} a layer.")


def names_imported_by(path):
    """Dotted names within the package, wherever in the file they are imported."""
    package = path.relative_to(ROOT).parts[:-1]
    for node in ast.walk(ast.parse(path.read_bytes())):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom):
            parents = package[: len(package) + 1 - node.level] if node.level else ()
            base = ".".join([*parents, *filter(None, [node.module])])
            names = [base, *(f"{base}.{alias.name}" for alias in node.names)]
        yield from (name.removeprefix("soak_nb.") for name in names if name.startswith("soak_nb."))


def layers_used():
    for module, path in MODULES.items():
        for used in {HOME.get(name, name) for name in names_imported_by(path)} & MODULES.keys():
            yield module, layer_of(module), used, layer_of(used)


def test_a_module_imports_no_later_layer():
    order, uses = list(LAYERS), list(layers_used())
    assert len(uses) > 100
    assert [(module, used) for module, own, used, other in uses if order.index(other) > order.index(own)] == []


def test_inference_knows_nothing_of_fitting():
    assert [use for use in layers_used() if use[1] == "inference" and use[3] in ("learning", "running")] == []


def test_a_notebook_and_its_module_have_one_name_and_only_the_course_is_numbered():
    for path in NOTEBOOKS:
        *folders, name = path.relative_to(ROOT / "nbs").with_suffix("").parts
        assert name[:2].isdigit() == (not folders and name != "index"), path
        exported = re.search(r"#\| default_exp ([\w.]+)", path.read_text(encoding="utf-8"))
        if exported and name != "package":
            assert exported[1] == ".".join([*folders, re.sub(r"^\d\d_", "", name)])
            assert folders != ["guides"], f"{path} is a guide, so it exports nothing"


def test_no_two_classes_share_a_name():
    trees = [ast.parse(path.read_bytes()) for path in MODULES.values()]
    names = [node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef)]
    assert {name for name in names if names.count(name) > 1} == set()


def test_every_public_name_loads_and_is_in_the_reference():
    reference = (ROOT / "nbs" / "guides" / "reference.ipynb").read_text(encoding="utf-8")
    typed = set(names_imported_by(PACKAGE / "__init__.py"))
    for name, home in HOME.items():
        assert getattr(soak_nb, name) is not None and f"{home}.{name}" in typed and f"`{name}`" in reference

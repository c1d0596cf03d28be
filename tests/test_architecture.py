"""The package keeps the shape that docs/architecture.md describes."""

import ast
import re
from pathlib import Path

import skforest_ext

PACKAGE = Path(skforest_ext.__file__).parent
PAGE = (Path(__file__).parent.parent / "docs" / "architecture.md").read_text()
# From the top down, as the first column of the page's first table has them.
LAYERS = re.findall(
    r"`([\w/]+?)(?:/|\.py)`", "".join(re.findall(r"^\| `[^|]+", PAGE, re.MULTILINE))
)
SOURCES = {
    path.relative_to(PACKAGE).with_suffix("").as_posix(): list(
        ast.walk(ast.parse(path.read_text()))
    )
    for path in PACKAGE.rglob("*.py")
    if path.parent != PACKAGE or path.stem != "__init__"
}


def layer_of(module):
    return next(i for i, layer in enumerate(LAYERS) if f"{module}/".startswith(f"{layer}/"))


def imports_of(nodes):
    return [
        node
        for node in nodes
        if isinstance(node, ast.ImportFrom) and node.module.startswith("skforest_ext")
    ]


def test_imports_run_one_way():
    upward = [
        (module, node.module)
        for module, nodes in SOURCES.items()
        for node in imports_of(nodes)
        if layer_of("/".join(node.module.split(".")[1:])) < layer_of(module)
    ]
    assert upward == []


def test_no_folder_is_a_heap():
    folders = {path.parent for path in PACKAGE.rglob("*.py")}
    assert [folder.name for folder in folders if len(list(folder.glob("*.py"))) > 13] == []


def private_names_of(nodes):
    """Those that a module defines."""
    names = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    for node in nodes:
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            names |= {node.attr} if ast.unparse(node.value) == "self" else set()
    return {name for name in names if name.startswith("_") and not name.endswith("__")}


def test_no_module_reads_the_private_names_of_another():
    defined = {module: private_names_of(nodes) for module, nodes in SOURCES.items()}
    ours, trespasses = set().union(*defined.values()), []
    for module, nodes in SOURCES.items():
        trespasses += [
            (module, node.attr)
            for node in nodes
            if isinstance(node, ast.Attribute) and node.attr in ours - defined[module]
            if ast.unparse(node.value) not in ("self", "cls", "super()")
        ]
        imported = (alias.name for node in imports_of(nodes) for alias in node.names)
        trespasses += [(module, name) for name in imported if name.startswith("_")]
    # scikit-learn's scorers have this one too.
    assert [pair for pair in trespasses if pair[1] != "_accept_sample_weight"] == []

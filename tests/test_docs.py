"""The code in the README, the manual and the examples runs."""

import re
import runpy
import sys
from pathlib import Path

import pytest

import skforest_ext
from tests.export.runtime import import_onnxruntime

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks_of(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [*filter(blocks_of, PAGES)], ids=lambda page: page.name)
def test_the_code_of_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for block in blocks_of(page):
        if "import onnxruntime" in block:
            import_onnxruntime()
        exec(compile(block, str(page), "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in skforest_ext.__all__ if f"`{name}" not in reference] == []


def test_the_quickstart_prints_its_four_figures(capsys):
    runpy.run_path(ROOT / "examples" / "quickstart.py")
    r2, accuracy, fold_mean, pooled = map(float, re.findall(r"\d+\.\d+", capsys.readouterr().out))
    assert 0.4 < r2 < 0.5 < 0.94 < accuracy
    assert 44 < min(fold_mean, pooled) < max(fold_mean, pooled) < 49


def test_the_example_draws_the_manuals_pictures_and_prints_its_figures(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(sys, "argv", ["example", str(tmp_path)])
    runpy.run_path(ROOT / "examples" / "why_forests_work.py")
    page = (ROOT / "docs" / "why-forests-work.md").read_text()
    assert {path.name for path in tmp_path.iterdir()} == set(re.findall(r"images/(\w+\.png)", page))
    correlations = [
        float(found) for found in re.findall(r"correlation ([\d.]+\d)", capsys.readouterr().out)
    ]
    assert correlations[0] > correlations[1] > correlations[2]

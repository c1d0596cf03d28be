"""The compiled code in awkward places: cold and unwritable caches, forks and threads."""

import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

import skforest_ext
from skforest_ext import DecorrelatedForestRegressor
from tests.helpers import linear_data

SEEDS = "from skforest_ext.jit.stream import spawn_seeds; print(spawn_seeds(0, 1)[0])"
SEARCH = """
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from skforest_ext import DecorrelatedForestClassifier
forest, grid = DecorrelatedForestClassifier(20), {"max_depth": [3, None]}
search = GridSearchCV(forest, grid, n_jobs=2, error_score="raise").fit(*load_iris(return_X_y=True))
print(search.best_score_)
"""


@pytest.fixture
def install(tmp_path):
    source = Path(skforest_ext.__file__).parent
    return shutil.copytree(
        source, tmp_path / "skforest_ext", ignore=shutil.ignore_patterns("__pycache__")
    )


def run(code, install, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    return subprocess.run(
        [sys.executable, "-c", code],
        cwd=install.parent,
        env=inherited | environment,
        check=True,
        capture_output=True,
        text=True,
    ).stdout


def test_processes_may_compile_at_once_on_a_cold_cache(install):
    assert float(run(SEARCH, install)) > 0.9
    assert list(install.glob("trees/grower/__pycache__/grow.grow_tree*.nbc"))


def test_nowhere_to_write(install):
    # A file where a folder is needed stops even root.
    for folder in [path.parent for path in install.rglob("__init__.py")]:
        (folder / "__pycache__").touch()
    home = str(install / "py.typed")
    # The first output of SplitMix64 from seed 0, less its last bit.
    assert int(run(SEEDS, install, HOME=home, XDG_CACHE_HOME=home)) == 0xE220A8397B1DCDAF >> 1
    assert not list(install.parent.rglob("*.nbc"))


def test_a_cache_file_is_used_unless_it_is_empty_cut_short_or_has_a_zeroed_block(install):
    hits = "from skforest_ext.jit import stream; print(len(stream._fill_seeds.stats.cache_hits))"
    seed = run(SEEDS, install).strip()
    (file,) = install.rglob("*.nbc")
    sound = file.read_bytes()
    for stored in (sound, b"", sound[:-99], sound[:999] + bytes(512) + sound[1511:]):
        file.write_bytes(stored)
        assert run(f"{SEEDS}; {hits}", install).split() == [seed, str(int(stored == sound))]


def test_switching_numba_off_is_named_as_the_cause(install):
    with pytest.raises(subprocess.CalledProcessError) as failure:
        run(SEARCH.replace("n_jobs=2", "n_jobs=1"), install, NUMBA_DISABLE_JIT="1")
    assert "NUMBA_DISABLE_JIT" in failure.value.stderr.splitlines()[-1]


def test_an_edit_to_anything_that_a_kernel_can_call_is_noticed(install):
    header = "from skforest_ext.jit.compiler import inline, kernel\n"
    ways = {
        "a": "from skforest_ext.inspection.value import VALUE",
        "b": "from ..inspection import value; VALUE = value.VALUE",
        "c": "import skforest_ext.inspection.value as value; VALUE = value.VALUE",
    }
    for name, line in ways.items():
        (install / "trees" / f"{name}.py").write_text(
            f"{header}{line}\n@inline\ndef step():\n    return VALUE\n"
        )
        (install / f"{name}.py").write_text(
            f"{header}from .trees.{name} import step\n@kernel\ndef call():\n    return step()\n"
        )
    for value in ("1", "22"):
        (install / "inspection" / "value.py").write_text(f"VALUE = {value}")
        calls = "from skforest_ext import a, b, c; print(a.call(), b.call(), c.call())"
        assert run(calls, install).split() == [value] * 3


STRAYS = """
import numpy as np
from skforest_ext.jit.compiler import inline, kernel
from skforest_ext.jit.lanes import add_at, aligned_empty, as_lanes, gather, lane_of
from skforest_ext.jit.pointers import pointer, reinterpret, scratch, skip

@inline
def poke(address, at):
    address[at] = 0

@kernel
def touch(way, values, offsets, at):
    start = pointer(values)
    if way == 0: return start[at]
    if way == 1: poke(skip(start, 3), at - 3)
    if way == 2: return lane_of(as_lanes(start)[at >> 3], 0)
    if way == 3: return reinterpret(start, np.uint32)[2 * at + 1]
    if way == 4: poke(scratch(16, at), at)
    if way == 5: return lane_of(gather(start, pointer(offsets), 8), 0)
    if way == 6: add_at((start,), pointer(offsets), (1.0,), 8)
    if way == 7 and at >= 0: return values[at]
    return 0.0

def strays(way, at):
    try:
        touch(way, aligned_empty(16, np.float64), np.array([0] * 7 + [at], np.int32), at)
    except IndexError:
        return True
    return False

print([[at for at in (-1, 0, 15, 16) if strays(way, at)] for way in range(8)])
"""


def test_the_checked_mode_catches_each_way_to_leave_an_array(install):
    found = run(STRAYS, install, SKFOREST_EXT_CHECKED="1")
    assert found.strip() == str([[-1, 16]] * 7 + [[16]])


def fit_and_predict():
    X, y = linear_data(3000)
    return DecorrelatedForestRegressor(40, n_jobs=2, random_state=0).fit(X, y).predict(X)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_after_a_fork():
    expected = fit_and_predict()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(fit_and_predict).get(timeout=60), expected)


def test_many_threads_predict_from_one_model():
    X, y = linear_data(3000)
    model, batches = DecorrelatedForestRegressor(20).fit(X, y), [X[: 1 + 37 * i] for i in range(80)]
    with ThreadPoolExecutor(8) as pool:
        for batch, predicted in zip(batches, pool.map(model.predict, batches), strict=True):
            assert_array_equal(predicted, model.predict(batch))

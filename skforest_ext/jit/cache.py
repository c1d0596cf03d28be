"""Compiled kernels on disk.

Numba's `cache=True` overlooks an edit to a callee in another file, runs a damaged file, lets
two processes that compile at once swap their machine code, and fails where no folder is
writable. Here each signature has a file of its own, named after all that it was made from.
"""

import ast
import contextlib
import functools
import hashlib
import inspect
import os
import pickle
import re
import uuid
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.serialize import dumps

from skforest_ext.jit.bounds import IS_CHECKED

_PACKAGE = Path(__file__).parent.parent
# Parsing whole files would add a tenth of a second to every start.
_IMPORT = re.compile(rb"^(?:from [\w.]+ )?import (?:\([^)]*\)|.*)", re.MULTILINE)
_DIGEST_BYTES = hashlib.sha256().digest_size


@functools.cache
def _imported_files(file: Path) -> set[Path]:
    """The package's modules that a file imports."""
    targets = []
    for statement in ast.parse(b"\n".join(_IMPORT.findall(file.read_bytes()))).body:
        if isinstance(statement, ast.Import):
            targets += [_PACKAGE.parent.joinpath(*each.name.split(".")) for each in statement.names]
        elif isinstance(statement, ast.ImportFrom):
            start = file.parents[statement.level - 1] if statement.level else _PACKAGE.parent
            module = start.joinpath(*(statement.module or "").split("."))
            targets += [module, *(module / each.name for each in statement.names)]
    ours = [target for target in targets if target.is_relative_to(_PACKAGE)]
    files = [path for own in ours for path in (own.with_suffix(".py"), own / "__init__.py")]
    return {path for path in files if path.is_file()}


@functools.cache
def _source_digest(*sources: str) -> str:
    """Of these files and all that they import, directly or not: all that a kernel can call."""
    files, waiting = set(), set(map(Path, sources))
    while waiting:
        files |= waiting
        waiting = set().union(*map(_imported_files, waiting)) - files
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()


def _sources_of(kind: Any) -> set[str]:
    """A kernel can also call the methods of the named tuples that it is given."""
    own = (
        {inspect.getfile(kind.instance_class)}
        if isinstance(kind, numba.types.BaseNamedTuple)
        else set()
    )
    parts = kind if isinstance(kind, tuple | numba.types.BaseTuple) else ()
    return own.union(*map(_sources_of, parts))


class KernelCache(NullCache):
    """A file is its payload's digest and then the payload. Any other is compiled again."""

    def __init__(self, function: Any) -> None:
        self._function = function

    @functools.cached_property
    def _format(self) -> CompileResultCacheImpl:
        """Raises a `RuntimeError` if there is nowhere to write."""
        return CompileResultCacheImpl(self._function)

    def _path(self, signature: Any, context: Any) -> Path:
        args = getattr(signature, "args", signature)
        source = _source_digest(self._function.__code__.co_filename, *sorted(_sources_of(args)))
        identity = str(
            [signature, context.codegen().magic_tuple(), numba.__version__, IS_CHECKED, source]
        )
        name = f"{self._format.filename_base}.{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
        return Path(self._format.locator.get_cache_path(), f"{name}.nbc")

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        with contextlib.suppress(RuntimeError, OSError):
            stored = self._path(signature, context).read_bytes()
            digest, payload = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
            if digest == hashlib.sha256(payload).digest():
                return self._format.rebuild(context, pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with contextlib.suppress(RuntimeError, OSError):
            if self._format.check_cachable(result):
                self._format.locator.ensure_cache_path()
                path = self._path(signature, result.target_context)
                payload, draft = dumps(self._format.reduce(result)), f"{path}.{uuid.uuid4().hex}"
                Path(draft).write_bytes(hashlib.sha256(payload).digest() + payload)
                os.replace(draft, path)

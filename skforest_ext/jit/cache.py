"""Compiled kernels on disk.

Numba's `cache=True` overlooks an edit to a callee in another file, runs a damaged file, lets
two processes that compile at once swap their machine code, and fails where no folder is
writable. Here each signature has a file of its own, named after all that it was made from.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import uuid
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.serialize import dumps

from skforest_ext.jit.bounds import IS_CHECKED

_DIGEST_BYTES = hashlib.sha256().digest_size


@functools.cache
def _source_digest(folder: Path) -> str:
    """A kernel calls only steps of its own subpackage and of this one."""
    files = sorted([*folder.glob("*.py"), *Path(__file__).parent.glob("*.py")])
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


class KernelCache(NullCache):
    """A file is its payload's digest and then the payload. Any other is compiled again."""

    def __init__(self, function: Any) -> None:
        self._function = function

    @functools.cached_property
    def _format(self) -> CompileResultCacheImpl:
        """Raises a `RuntimeError` if there is nowhere to write."""
        return CompileResultCacheImpl(self._function)

    def _path(self, signature: Any, context: Any) -> Path:
        source = _source_digest(Path(self._function.__code__.co_filename).parent)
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

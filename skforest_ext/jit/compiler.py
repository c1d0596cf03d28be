"""The two decorators behind every kernel, and their cache on disk."""

import contextlib
import functools
import hashlib
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit
from numba.core.caching import FunctionCache, NullCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Flags, compile_extra
from numba.core.registry import cpu_target
from numba.core.types import Any as AnyType
from numba.core.types import Function as FunctionType
from numba.core.types import VarArg, unliteral, void
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin

Function = TypeVar("Function", bound=Callable[..., Any])

# Callers allocate all memory, so kernels need no reference counting (`_nrt`). Without
# fast-math, every machine rounds alike and grows the same trees.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


class _UnoptimisedLibrary(JITCodeLibrary):
    """LLVM code that is only ever linked into a kernel, and optimised there, once."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._final_module.data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def inline(function: Function) -> Function:
    """Compile a step that only kernels call, and merge it into each caller.

    Under `njit`, a step would be optimised and turned into machine code again at every
    level of nesting, which more than doubles the wait at first use.
    """

    @functools.cache
    def translate(*kinds: Any) -> Any:
        flags = Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.forceinline, flags.error_model = True, "numpy"
        typing, target = cpu_target.typing_context, cpu_target.target_context
        library = _UnoptimisedLibrary(target.codegen(), function.__name__)
        return compile_extra(typing, target, function, kinds, None, flags, {}, library)

    class Step(AbstractTemplate):
        key = function

        def generic(self, kinds: Any, _: Any) -> Any:
            return translate(*map(unliteral, kinds)).signature

    @lower_builtin(function, VarArg(AnyType))
    def call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        step = translate(*signature.args)
        context.add_linking_libs([step.library])
        return context.call_internal(builder, step.fndesc, signature, args)

    infer_global(function, FunctionType(Step))
    return function


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached."""
    dispatcher = njit(nogil=True, **_OPTIONS)(function)
    dispatcher._cache = _CachePerSignature(function)
    return cast(Function, dispatcher)


@intrinsic
def keep_loops_plain(_: Any) -> Any:
    """Stop LLVM from unrolling and vectorising the calling kernel's loops.

    Where most loops run a few times, setting those versions up costs more than they save.
    """

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        builder.function.attributes.add("optsize")
        return context.get_dummy_value()

    return void(), generate


@functools.cache
def _source_digest(folder: Path) -> str:
    """A kernel calls only steps of its own subpackage and of this one."""
    files = sorted([*folder.glob("*.py"), *Path(__file__).parent.glob("*.py")])
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


class _CachePerSignature(NullCache):
    """Numba's cache, with files named after the signature and the package's source.

    With `cache=True`, an edit to a callee in another file goes unnoticed, two processes
    that compile different signatures at once can swap their machine code, and importing
    fails where no folder is writable.
    """

    def __init__(self, function: Any) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        with contextlib.suppress(RuntimeError, OSError):
            return self._files(signature, context).load_overload(signature, context)
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with contextlib.suppress(RuntimeError, OSError):
            self._files(signature, result.target_context).save_overload(signature, result)

    def _files(self, signature: Any, context: Any) -> FunctionCache:
        source = _source_digest(Path(self._function.__code__.co_filename).parent)
        identity = f"{signature}{context.codegen().magic_tuple()}{source}"
        renamed = types.FunctionType(self._function.__code__, self._function.__globals__)
        renamed.__qualname__ += "_" + hashlib.sha256(identity.encode()).hexdigest()[:16]
        return FunctionCache(renamed)

"""The two decorators behind every kernel."""

import functools
from collections.abc import Callable
from typing import Any, cast

from numba import config, njit
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Flags, compile_extra
from numba.core.registry import cpu_target
from numba.core.types import Any as AnyType
from numba.core.types import BaseNamedTuple, BoundFunction, VarArg, unliteral, void
from numba.core.types import Function as FunctionType
from numba.core.typing.templates import (
    AbstractTemplate,
    AttributeTemplate,
    infer_getattr,
    infer_global,
)
from numba.extending import intrinsic, lower_builtin

from skforest_ext.jit.bounds import IS_CHECKED
from skforest_ext.jit.cache import KernelCache

# Callers allocate all memory, so kernels need no reference counting (`_nrt`). Without
# fast-math, every machine rounds alike and grows the same trees.
_OPTIONS = {
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,
    "boundscheck": IS_CHECKED,
}
_METHODS: dict[Any, Any] = {}


class _UnoptimisedLibrary(JITCodeLibrary):
    """LLVM code that is only ever linked into a kernel, and optimised there, once."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._final_module.data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a step that only kernels call, and merge it into each caller.

    Under `njit`, a step would be optimised and turned into machine code again at every
    level of nesting, which more than doubles the wait at first use.
    """

    @functools.cache
    def translate(*kinds: Any) -> Any:
        flags = Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.forceinline, flags.error_model, flags.boundscheck = True, "numpy", IS_CHECKED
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

    class Method(Step):
        def generic(self, kinds: Any, _: Any) -> Any:
            found = super().generic((self.this, *kinds), _)
            return found.replace(args=found.args[1:], recvr=self.this)

    infer_global(function, FunctionType(Step))
    _METHODS[function] = Method
    return function


@infer_getattr
class _InlineMethods(AttributeTemplate):
    """A named tuple's `@inline` methods. Its class is part of its type, so a call costs nothing."""

    key = BaseNamedTuple

    def generic_resolve(self, owner: Any, name: str) -> Any:
        method = _METHODS.get(getattr(owner.instance_class, name, None))
        return method and BoundFunction(method, owner)


def _refuse_to_interpret(*_: Any) -> None:
    raise RuntimeError(
        "skforest_ext's kernels only run compiled. Unset the environment variable "
        "NUMBA_DISABLE_JIT, and start Python again."
    )


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached."""
    if config.DISABLE_JIT:
        return cast(Function, _refuse_to_interpret)
    dispatcher = njit(nogil=True, **_OPTIONS)(function)
    dispatcher._cache = KernelCache(function)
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


@intrinsic
def with_fields(_: Any, record: Any, first: Any, second: Any) -> Any:
    """A named tuple of two fields, of the same class. Constants in it are compiled in."""
    return record(record, *record), lambda context, builder, _, args: context.make_tuple(
        builder, record, args[1:]
    )

"""What threads need to work together inside one kernel, and the floating-point mode."""

from typing import Any

from llvmlite import ir
from numba import types

from cs233fast._core.compile.numba_hooks import cgutils
from cs233fast._core.compile.target import IS_X86
from cs233fast._core.simd.block import INT32, operation, pointer

FLUSH_SUBNORMALS = 0x8040  # the bits of x86's MXCSR for results and for operands


def _call(builder: Any, name: str, *arguments: Any) -> None:
    function_type = ir.FunctionType(ir.VoidType(), [each.type for each in arguments])
    builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), arguments)


def _atomic(name: str, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = pointer(context, builder, array, values[0], values[1])
        return builder.atomic_rmw(name, address, values[2], "acq_rel")

    return types.int64(array, types.int64, types.int64), generate


@operation
def atomic_add(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Add to an int64, and return what it was. Whoever reads the sum sees all earlier writes."""
    return _atomic("add", array)


@operation
def atomic_max(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Raise an int64 to at least `value`, and return what it was."""
    return _atomic("max", array)


@operation
def atomic_read(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(pointer(context, builder, array, *values), "acquire", 8)

    return types.int64(array, types.int64), generate


@operation
def pause(_: Any) -> Any:
    """Tell the core that this loop only waits, so that it favours its other hardware thread."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        if IS_X86:
            _call(builder, "llvm.x86.sse2.pause")

    return types.none(), generate


@operation
def change_mode(_: Any, kept: Any, added: Any) -> Any:
    """Set this thread's floating-point mode to `mode & kept | added`, and return what it was.

    Only x86 needs this, for it is slow on subnormal numbers.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if not IS_X86:
            return values[1]
        with builder.goto_entry_block():
            slot = builder.alloca(INT32)
        address = builder.bitcast(slot, cgutils.voidptr_t)
        _call(builder, "llvm.x86.sse.stmxcsr", address)
        mode = builder.zext(builder.load(slot), values[0].type)
        changed = builder.or_(builder.and_(mode, values[0]), values[1])
        builder.store(builder.trunc(changed, INT32), slot)
        _call(builder, "llvm.x86.sse.ldmxcsr", address)
        return mode

    return types.int64(types.int64, types.int64), generate

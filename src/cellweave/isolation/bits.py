"""The processor's two bit-counting instructions, for use inside numba kernels."""

from typing import Any

from numba import types
from numba.extending import intrinsic


@intrinsic
def _ones(context: Any, word: Any) -> Any:
    """Count the set bits of a uint64."""
    return types.int64(types.uint64), lambda context, builder, signature, values: builder.ctpop(values[0])


@intrinsic
def _lowest(context: Any, word: Any) -> Any:
    """Return the position of the lowest set bit of a uint64."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], context.get_constant(types.boolean, False))

    return types.int64(types.uint64), emit


# Callers leave out the context, which type checkers do not know.
ones: Any = _ones
lowest: Any = _lowest

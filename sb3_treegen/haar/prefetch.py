"""Bringing a forest's paths into the processor's cache. It changes no result."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from sb3_treegen.compiling import kernel
from sb3_treegen.haar.tree import DIGITS, NODE, Trees, digit_of

_CACHE_LINE, _NODE_BYTES = 64, NODE.itemsize


def _lower_prefetch(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        pointer, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        for_reading, into_all_caches, data = word(0), word(3), word(1)
        builder.call(function, [builder.inttoptr(arguments[0], pointer), for_reading, into_all_caches, data])

    return types.void(types.intp), generate


_prefetch: Any = intrinsic(_lower_prefetch)


@kernel
def prefetch_paths(trees: Trees, keys: np.ndarray, cursors: np.ndarray) -> None:
    """Walk down all trees in step, so that their waits for memory overlap. One at a time, they add up."""
    nodes, pairs = trees.nodes, trees.pairs
    nodes_at, pairs_at, row = np.intp(nodes.ctypes.data), np.intp(pairs.ctypes.data), pairs.strides[0]
    for root in range(len(keys)):
        cursors[root] = root
    for _ in range(DIGITS):
        has_moved = False
        for root in range(len(keys)):
            node = nodes[cursors[root]]
            if node.child:
                cursors[root] = index = node.child + digit_of(keys[root], node.depth)
                has_moved = True
                _prefetch(nodes_at + node.child * _NODE_BYTES)  # both children, since a visit hands on a debt
                _prefetch(nodes_at + (node.child + 2) * _NODE_BYTES - 1)
                for offset in range(0, row + _CACHE_LINE - 8, _CACHE_LINE):
                    _prefetch(pairs_at + index * row + min(offset, row - 1))
        if not has_moved:
            return

"""Tiles: LANES units of TILE rows, one register a row.

Numba cannot loop over registers, so each operation here emits its instructions for every row.
"""

from collections.abc import Iterable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from bnnbench.compiling.simd import FLOATS, LANES, call_llvm, primitive

TILE = 4  # more rows would share each load of a weight, but have fewer silent units in common

Tile = Any  # as with a vector, Python never holds one
_TILE = types.UniTuple(FLOATS, TILE)
_VECTOR, _WORDS = (ir.VectorType(kind, LANES) for kind in (ir.FloatType(), ir.IntType(32)))
_ZEROS = ir.Constant(_VECTOR, None)
_rows = cgutils.unpack_tuple


def _tile(builder: Any, rows: Iterable[Any]) -> Any:
    return cgutils.pack_array(builder, list(rows))


def _addresses(context: Any, builder: Any, signature: Any, array: Any, at: Any, pitch: int) -> Any:
    first = builder.gep(context.make_array(signature.args[0])(context, builder, array).data, [at])
    return [builder.gep(first, [at.type(row * pitch)]) for row in range(TILE)]


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return call_llvm(builder, f"fmuladd.v{LANES}f32", _VECTOR, a, b, c)


@primitive(lambda array, at: _TILE)
def load_tile(context: Any, builder: Any, signature: Any, array: Any, at: Any) -> Any:
    """Read a tile from consecutive elements."""
    addresses = _addresses(context, builder, signature, array, at, LANES)
    rows = (builder.bitcast(address, _VECTOR.as_pointer()) for address in addresses)
    return _tile(builder, (builder.load(row, align=4) for row in rows))


@primitive(lambda array, at, tile: types.none)
def store_tile(context: Any, builder: Any, signature: Any, array: Any, at: Any, tile: Any) -> Any:
    """Write a tile to consecutive elements."""
    addresses = _addresses(context, builder, signature, array, at, LANES)
    for address, row in zip(addresses, _rows(builder, tile), strict=True):
        builder.store(row, builder.bitcast(address, _VECTOR.as_pointer()), align=4)
    return context.get_dummy_value()


def _spreader(pitch: int) -> Any:
    @primitive(lambda array, at: _TILE)
    def spread(context: Any, builder: Any, signature: Any, array: Any, at: Any) -> Any:
        numbers = map(builder.load, _addresses(context, builder, signature, array, at, pitch))
        firsts = (builder.insert_element(_ZEROS, number, at.type(0)) for number in numbers)
        lane_0 = ir.Constant(_WORDS, None)
        return _tile(builder, (builder.shuffle_vector(first, first, lane_0) for first in firsts))

    return spread


# A tile with one number in all the lanes of each row: a unit of a stored tile, or TILE in a run.
spread_unit, spread_run = _spreader(LANES), _spreader(1)


@primitive(lambda vector: _TILE)
def repeated(context: Any, builder: Any, signature: Any, vector: Any) -> Any:
    """Return a tile with the vector in every row."""
    return _tile(builder, [vector] * TILE)


@primitive(lambda sums, tile, vector: _TILE)
def add_scaled(
    context: Any, builder: Any, signature: Any, sums: Any, tile: Any, vector: Any
) -> Any:
    """Return `sums` plus `tile` times the vector, row by row."""
    pairs = zip(_rows(builder, tile), _rows(builder, sums), strict=True)
    return _tile(builder, (_multiply_add(builder, row, vector, total) for row, total in pairs))


@primitive(lambda vector, first, second: FLOATS)
def add_products(
    context: Any, builder: Any, signature: Any, vector: Any, first: Any, second: Any
) -> Any:
    """Return the vector plus the product of two tiles, summed over their rows."""
    for a, b in zip(_rows(builder, first), _rows(builder, second), strict=True):
        vector = _multiply_add(builder, a, b, vector)
    return vector


@primitive(lambda tile: FLOATS)
def sum_rows(context: Any, builder: Any, signature: Any, tile: Any) -> Any:
    """Sum a tile's rows in pairs, so that few additions wait for each other."""
    rows = _rows(builder, tile)
    while len(rows) > 1:
        rows = [builder.fadd(a, b) for a, b in zip(rows[::2], rows[1::2], strict=True)]
    return rows[0]


@primitive(lambda tile, gates: _TILE)
def gated(context: Any, builder: Any, signature: Any, tile: Any, gates: Any) -> Any:
    """Return the tile where `gates` is positive, and 0 elsewhere."""
    pairs = zip(_rows(builder, tile), _rows(builder, gates), strict=True)
    kept = (builder.select(builder.fcmp_ordered(">", g, _ZEROS), row, _ZEROS) for row, g in pairs)
    return _tile(builder, kept)


@primitive(lambda tile: types.int64)
def used_lanes(context: Any, builder: Any, signature: Any, tile: Any) -> Any:
    """Return a mask with a bit for each lane that is not 0 in some row."""
    bits = reduce(builder.or_, (builder.bitcast(row, _WORDS) for row in _rows(builder, tile)))
    flags = builder.icmp_unsigned("!=", bits, ir.Constant(_WORDS, None))
    return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), ir.IntType(64))

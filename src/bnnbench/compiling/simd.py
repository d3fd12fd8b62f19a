"""Explicit SIMD vectors for Numba.

Numba's auto-vectoriser gives up on most of these kernels, silently. With a vector type they read
like scalar arithmetic, and LLVM maps each vector onto whatever registers the processor has.
Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 16
_INT = ir.IntType(32)
_FUSE = ["contract"]

# Numba types these values at compile time; Python never holds one.
Vector = Any
Emitter = Callable[..., Any]


class VectorType(types.Type):
    def __init__(self, element: Any, lanes: int = LANES) -> None:
        self.element, self.lanes = element, lanes
        super().__init__(f"Vector({element}, {lanes})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


FLOATS, WORDS, FLAGS = (VectorType(t) for t in (types.float32, types.uint32, types.boolean))


def primitive(typer: Callable[..., Any]) -> Callable[[Emitter], Any]:
    """Make `emit(context, builder, signature, *arguments)` callable from kernels.

    Unlike `numba.extending.intrinsic`, this emits instructions in place and compiles nothing.
    """

    def define(emit: Emitter) -> Any:
        type_callable(emit)(lambda _: typer)
        lower_builtin(emit, types.VarArg(types.Any))(
            lambda context, builder, signature, arguments: emit(
                context, builder, signature, *arguments
            )
        )
        return emit

    return define


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any, flags: Any = ()) -> Any:
    """Emit a call of the intrinsic `llvm.<name>`."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}")
    return builder.call(function, arguments, fastmath=flags)


def _indices(values: list[int]) -> Any:
    return ir.Constant(ir.VectorType(_INT, len(values)), values)


def _spread(context: Any, builder: Any, value: Any, source: Any, vector: VectorType) -> Any:
    if isinstance(source, VectorType):
        return value
    scalar = context.cast(builder, value, source, vector.element)
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(empty, scalar, _INT(0))
    return builder.shuffle_vector(first, empty, _indices([0] * vector.lanes))


def _vector_among(*operands: Any) -> VectorType | None:
    return next((operand for operand in operands if isinstance(operand, VectorType)), None)


def _define_operator(names: str, emit: Emitter, result: VectorType | None = None) -> None:
    """Overload operators for two vectors, or for a vector and a number."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = _vector_among(*signature.args)
        assert vector
        pairs = zip(arguments, signature.args, strict=True)
        return emit(builder, *(_spread(context, builder, *pair, vector) for pair in pairs))

    for function in (getattr(operator, name) for name in names.split()):
        type_callable(function)(
            lambda _: lambda a, b: _vector_among(a, b) and (result or _vector_among(a, b))
        )
        lower_builtin(function, VectorType, VectorType)(lower)
        lower_builtin(function, VectorType, types.Number)(lower)
        lower_builtin(function, types.Number, VectorType)(lower)


def _add(builder: Any, a: Any, b: Any) -> Any:
    return builder.add(a, b) if a.type.element == _INT else builder.fadd(a, b, flags=_FUSE)


_define_operator("add iadd", _add)
_define_operator("sub isub", lambda builder, a, b: builder.fsub(a, b, flags=_FUSE))
_define_operator("mul imul", lambda builder, a, b: builder.fmul(a, b, flags=_FUSE))
_define_operator("truediv", lambda builder, a, b: builder.fdiv(a, b))
_define_operator("and_", lambda builder, a, b: builder.and_(a, b))
_define_operator("or_", lambda builder, a, b: builder.or_(a, b))
_define_operator("xor ixor", lambda builder, a, b: builder.xor(a, b))
_define_operator("lshift", lambda builder, a, b: builder.shl(a, b))
_define_operator("rshift", lambda builder, a, b: builder.lshr(a, b))
_define_operator("gt", lambda builder, a, b: builder.fcmp_ordered(">", a, b), FLAGS)


def _address(context: Any, builder: Any, signature: Any, array: Any, index: Any, lanes: int) -> Any:
    """Point at `index`: a tuple of indices, or one offset into the array's contiguous memory."""
    array_type, index_type = signature.args[:2]
    view = context.make_array(array_type)(context, builder, array)
    if isinstance(index_type, types.BaseTuple):
        pairs = zip(cgutils.unpack_tuple(builder, index), index_type, strict=True)
        indices = [context.cast(builder, value, kind, types.intp) for value, kind in pairs]
        pointer = cgutils.get_item_pointer(context, builder, array_type, view, indices)
    else:
        pointer = builder.gep(view.data, [index])
    element = context.get_value_type(array_type.dtype)
    return builder.bitcast(pointer, ir.VectorType(element, lanes).as_pointer())


def loader(lanes: int) -> Any:
    """Make a `load(array, index)` that reads `lanes` consecutive elements."""

    @primitive(lambda array, index: VectorType(array.dtype, lanes))
    def load(context: Any, builder: Any, signature: Any, array: Any, index: Any) -> Any:
        return builder.load(_address(context, builder, signature, array, index, lanes), align=4)

    return load


load = loader(LANES)


def squarer(lanes: int) -> Any:
    """Make a `square(number)` that fills `lanes` lanes.

    The fence stops LLVM from squaring first and spreading after, which costs a shuffle.
    """
    vector = VectorType(types.float32, lanes)

    @primitive(lambda number: vector)
    def square(context: Any, builder: Any, signature: Any, number: Any) -> Any:
        spread = _spread(context, builder, number, signature.args[0], vector)
        fenced = call_llvm(builder, f"arithmetic.fence.v{lanes}f32", spread.type, spread)
        return builder.fmul(fenced, fenced)

    return square


@primitive(lambda array, offset: array)
def shifted(context: Any, builder: Any, signature: Any, array: Any, offset: Any) -> Any:
    """Return the array's memory from `offset` on, with its address in a register of its own.

    The empty assembly stops LLVM from folding the sum into every load, which x86 decodes slowly.
    """
    view = context.make_array(signature.args[0])(context, builder, array)
    pointer = builder.gep(view.data, [offset])
    identity = ir.FunctionType(pointer.type, [pointer.type])
    view.data = builder.asm(identity, "", "=r,0", [pointer], side_effect=False)
    return view._getvalue()


@primitive(lambda array, index: array.dtype)
def item(context: Any, builder: Any, signature: Any, array: Any, index: Any) -> Any:
    """Read one element, with no check for a negative index."""
    value = builder.load(_address(context, builder, signature, array, index, 1), align=4)
    return builder.extract_element(value, _INT(0))


@primitive(lambda array, index, value: types.none)
def store(context: Any, builder: Any, signature: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a vector to consecutive elements from `index` on."""
    address = _address(context, builder, signature, array, index, value.type.count)
    builder.store(value, address, align=4)
    return context.get_dummy_value()


@primitive(lambda value: FLOATS)
def splat(context: Any, builder: Any, signature: Any, value: Any) -> Any:
    """Put a float in every lane."""
    return _spread(context, builder, value, signature.args[0], FLOATS)


@primitive(lambda value: WORDS)
def splat_word(context: Any, builder: Any, signature: Any, value: Any) -> Any:
    """Put a 32-bit word in every lane."""
    return _spread(context, builder, value, signature.args[0], WORDS)


@primitive(lambda: WORDS)
def lane_numbers(context: Any, builder: Any, signature: Any) -> Any:
    """Return 0, 1, 2 and so on, as words."""
    return _indices(list(range(LANES)))


@primitive(lambda flags, yes, no: FLOATS)
def where(context: Any, builder: Any, signature: Any, flags: Any, *choices: Any) -> Any:
    """Choose by lane, without a branch. Either choice may be a scalar."""
    pairs = zip(choices, signature.args[1:], strict=True)
    return builder.select(flags, *(_spread(context, builder, *pair, FLOATS) for pair in pairs))


@primitive(lambda flags: types.int64)
def bitmask(context: Any, builder: Any, signature: Any, flags: Any) -> Any:
    """Return an integer whose bit i is lane i's flag."""
    return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), ir.IntType(64))


@primitive(lambda value: WORDS if value == FLOATS else FLOATS)
def reinterpret(context: Any, builder: Any, signature: Any, value: Any) -> Any:
    """Read floats as their bits, or the reverse."""
    return builder.bitcast(value, context.get_value_type(signature.return_type))


@primitive(lambda words: FLOATS)
def signed_to_float(context: Any, builder: Any, signature: Any, words: Any) -> Any:
    """Read each word as a signed integer, and convert that."""
    return builder.sitofp(words, context.get_value_type(FLOATS))


@primitive(lambda value: FLOATS)
def sqrt(context: Any, builder: Any, signature: Any, value: Any) -> Any:
    """Return each lane's square root, correctly rounded."""
    return call_llvm(builder, f"sqrt.v{LANES}f32", value.type, value)


@primitive(lambda value: FLOATS)
def inverse_sqrt(context: Any, builder: Any, signature: Any, value: Any) -> Any:
    """Return 1 / √value to about one part in 10⁷, for positive values."""
    root = call_llvm(builder, f"sqrt.v{LANES}f32", value.type, value, flags=["fast"])
    return builder.fdiv(ir.Constant(value.type, [1.0] * LANES), root, flags=["fast"])


@primitive(lambda value: types.float32)
def total(context: Any, builder: Any, signature: Any, value: Any) -> Any:
    """Sum the lanes, in an order that is the same on every processor."""
    while (half := value.type.count // 2) > 0:
        low, high = (
            builder.shuffle_vector(value, value, _indices(list(range(start, start + half))))
            for start in (0, half)
        )
        value = builder.fadd(low, high)
    return builder.extract_element(value, _INT(0))


@primitive(lambda array, start, pitch: FLOATS)
def row_totals(
    context: Any, builder: Any, signature: Any, array: Any, start: Any, pitch: Any
) -> Any:
    """Return the `total` of each of LANES rows, for a quarter of the work of one at a time."""
    offsets = (builder.add(start, builder.mul(pitch, pitch.type(row))) for row in range(LANES))
    rows = [
        builder.load(_address(context, builder, signature, array, offset, LANES), align=4)
        for offset in offsets
    ]
    while (half := len(rows) // 2) > 0:
        low = [lane for lane in range(2 * LANES) if not lane & half]
        orders = _indices(low), _indices([lane + half for lane in low])
        rows = [
            builder.fadd(*(builder.shuffle_vector(a, b, order) for order in orders))
            for a, b in zip(rows[::2], rows[1::2], strict=True)
        ]
    return rows[0]


@primitive(lambda array, index: types.none)
def prefetch(context: Any, builder: Any, signature: Any, array: Any, index: Any) -> Any:
    """Start to bring an element's cache line near, without waiting for it."""
    address = _address(context, builder, signature, array, index, 1)
    pointer = builder.bitcast(address, cgutils.voidptr_t)
    call_llvm(builder, "prefetch.p0", ir.VoidType(), pointer, _INT(0), _INT(3), _INT(1))
    return context.get_dummy_value()


@primitive(lambda source, start, target, end, pitch: types.none)
def transpose_square(context: Any, builder: Any, signature: Any, *arguments: Any) -> Any:
    """Transpose LANES × LANES floats from an offset in one array to an offset in another."""
    source, start, target, end, pitch = arguments

    def row(array: Any, offset: Any, number: int) -> Any:
        index = builder.add(offset, builder.mul(pitch, pitch.type(number)))
        return _address(context, builder, signature, array, index, LANES)

    rows = [builder.load(row(source, start, number), align=4) for number in range(LANES)]
    half = LANES // 2
    zips = [_indices([first + i // 2 + i % 2 * LANES for i in range(LANES)]) for first in (0, half)]
    for _ in range(LANES.bit_length() - 1):
        rows = [
            builder.shuffle_vector(rows[i], rows[i + half], order)
            for i in range(half)
            for order in zips
        ]
    for number, value in enumerate(rows):
        builder.store(value, row(target, end, number), align=4)
    return context.get_dummy_value()

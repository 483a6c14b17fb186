"""A vector of float32 values as a numba type, so that a kernel's scalar formulas run on many samples at once.

numba vectorises only an innermost loop, whose sums then go through memory. With this type they stay in registers.
The four arithmetic operators take two such vectors, or one and a number.
"""

__all__ = [
    "HAS_WIDE_REGISTERS",
    "LANES",
    "choose",
    "exponent",
    "floor",
    "greatest",
    "load",
    "magnitude",
    "power_of_two",
    "root",
    "spread",
    "store",
    "total_of",
]

import operator
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.core.typeconv import Conversion
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model, type_callable

LANES = 32
"""Four registers of AVX, or two of AVX-512."""
HAS_WIDE_REGISTERS = "+avx512f" in (config.CPU_FEATURES or codegen.get_host_cpu_features())

_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)
_MATRIX = types.Array(types.float32, 2, "C")
_MANTISSA_BITS, _BIAS = _INTEGERS([23] * LANES), _INTEGERS([127] * LANES)


class _Lanes(types.Type):
    """A number converts to it, by standing in every lane."""

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, types.Float) else None


_LANES = _Lanes("beliefnets.lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


@lower_cast(types.Float, _Lanes)
def _spread(context: Any, builder: Any, kind: Any, _: Any, number: Any) -> Any:
    first = builder.insert_element(_FLOATS(None), context.cast(builder, number, kind, types.float32), ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


def _pointer(context: Any, builder: Any, arguments: Any) -> Any:
    matrix = context.make_array(_MATRIX)(context, builder, arguments[0])
    first = cgutils.get_item_pointer(context, builder, _MATRIX, matrix, arguments[1:3])
    return builder.bitcast(first, _FLOATS.as_pointer())


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """matrix[row, column : column + LANES], with no check of the bounds."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, arguments), align=4)

    return _LANES(_MATRIX, types.intp, types.intp), generate


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    """The reverse of ``load``."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        builder.store(arguments[3], _pointer(context, builder, arguments), align=4)

    return types.none(_MATRIX, types.intp, types.intp, _LANES), generate


@intrinsic
def choose(_: Any, left: Any, right: Any, below: Any, otherwise: Any) -> Any:
    """``below if left < right else otherwise``, lane by lane."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *arguments[:2]), *arguments[2:])

    return _LANES(*[_LANES] * 4), generate


@intrinsic
def greatest(_: Any, x: Any) -> Any:
    """The largest of the lanes that are not NaN."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        kind, name = ir.FunctionType(ir.FloatType(), [_FLOATS]), f"llvm.vector.reduce.fmax.v{LANES}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    return types.float32(_LANES), generate


@intrinsic
def total_of(_: Any, x: Any) -> Any:
    """The sum of the lanes."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        kind, name = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _FLOATS]), f"llvm.vector.reduce.fadd.v{LANES}f32"
        function = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(function, [ir.FloatType()(0), *arguments], fastmath=("reassoc",))

    return types.float32(_LANES), generate


def _unary(build: Any) -> Any:
    """A function of one vector, from a function of LLVM's builder and that vector."""
    return intrinsic(lambda _, x: (_LANES(_LANES), lambda _, builder, __, arguments: build(builder, arguments[0])))


def _built_in(name: str) -> Any:
    def build(builder: Any, x: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32"), [x])

    return _unary(build)


spread = _unary(lambda _, x: x)
root, magnitude, floor = _built_in("sqrt"), _built_in("fabs"), _built_in("floor")


@_unary
def power_of_two(builder: Any, k: Any) -> Any:
    """2ᵏ, for whole k from −126 to 127."""
    return builder.bitcast(builder.shl(builder.add(builder.fptosi(k, _INTEGERS), _BIAS), _MANTISSA_BITS), _FLOATS)


@_unary
def exponent(builder: Any, x: Any) -> Any:
    """⌊log₂ x⌋, for positive x."""
    return builder.sitofp(builder.sub(builder.lshr(builder.bitcast(x, _INTEGERS), _MANTISSA_BITS), _BIAS), _FLOATS)


def _define(function: Any, instruction: str) -> None:
    @type_callable(function)
    def _(_: Any) -> Any:
        return lambda left, right: _LANES(_LANES, _LANES) if _LANES in (left, right) else None

    @lower_builtin(function, _Lanes, _Lanes)
    def _(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=("contract",))


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")

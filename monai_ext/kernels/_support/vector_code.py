"""The type of a vector in compiled code, and the means to emit LLVM code for the functions of `vectors`."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, codegen, types
from numba.extending import lower_builtin, models, register_model, type_callable

_CHOSEN = vars(numba.config)["CPU_FEATURES"]
_FEATURES = codegen.get_host_cpu_features() if _CHOSEN is None else _CHOSEN
LANES = 16 if "+avx512f" in _FEATURES else 8  # One register of float32.


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype} x {LANES})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), LANES))


class Call:
    """One call of a vector function while it is compiled. Its arguments go by their position."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder, self.values = context, builder, values
        self.types, self.result = signature.args, signature.return_type

    def integer(self, position: int) -> Any:
        return self.context.cast(self.builder, self.values[position], self.types[position], types.int64)

    def operands(self, first: int = 0) -> list[Any]:
        """The arguments from ``first`` on, with each scalar repeated in the dtype of the vector among them."""
        kind, operands = vector_among(*self.types[first:]), []
        for value, given in zip(self.values[first:], self.types[first:], strict=True):
            if kind is not None and given != kind:
                value = self.repeated(self.context.cast(self.builder, value, given, kind.dtype))
            operands.append(value)
        return operands

    def repeated(self, scalar: Any) -> Any:
        return self.shuffled(self.vector_of([scalar]), [0] * LANES)

    def vector_of(self, scalars: list[Any]) -> Any:
        vector = ir.VectorType(scalars[0].type, len(scalars))(ir.Undefined)
        for lane, scalar in enumerate(scalars):
            vector = self.builder.insert_element(vector, scalar, cgutils.int32_t(lane))
        return vector

    def shuffled(self, vector: Any, lanes: Any) -> Any:
        return self.builder.shuffle_vector(vector, vector, ir.VectorType(cgutils.int32_t, LANES)(list(lanes)))

    def address(self, position: int, start: Any, count: Any, kind: Any) -> Any:
        """A pointer to a ``kind`` that covers ``count`` elements of an array."""
        array = self.context.make_array(self.types[position])(self.context, self.builder, self.values[position])
        if self.context.enable_boundscheck:
            for index in (start, self.builder.add(start, self.builder.sub(count, count.type(1)))):
                cgutils.do_boundscheck(self.context, self.builder, index, array.nitems)
        return self.builder.bitcast(self.builder.gep(array.data, [start]), kind.as_pointer())

    def read(self, position: int, start: Any, count: int, kind: Any) -> Any:
        return self.builder.load(self.address(position, start, start.type(count), kind), align=1)

    def gathered(self, origins: list[Any], count: int, kind: Any) -> list[Any]:
        """A vector for each origin. Taking them lane by lane keeps one offset at a time in a register."""
        start, index, lanes = self.integer(3), self.context.get_data_type(self.types[2].dtype), []
        for lane in range(LANES):
            offset = self.builder.sext(self.read(2, self.builder.add(start, start.type(lane)), 1, index), start.type)
            lanes.append([self.read(0, self.builder.add(origin, offset), count, kind) for origin in origins])
        return [self.vector_of(list(scalars)) for scalars in zip(*lanes, strict=True)]

    def converted(self, vector: Any, given: Any, wanted: Any) -> Any:
        builder, grows = self.builder, given.bitwidth < wanted.bitwidth
        if given in types.real_domain and wanted in types.real_domain:
            convert = builder.fpext if grows else builder.fptrunc
        elif given in types.real_domain:
            convert = builder.fptosi if wanted.signed else builder.fptoui
        elif wanted in types.real_domain:
            convert = builder.sitofp if given.signed else builder.uitofp
        else:
            convert = (builder.sext if given.signed else builder.zext) if grows else builder.trunc
        return convert(vector, self.context.get_value_type(Vector(wanted)))

    def intrinsic(self, name: str, kind: Any, *arguments: Any, result: Any = None) -> Any:
        """``name`` has a place for the name of the ``kind`` that it is declared for."""
        suffix = f"v{LANES}{kind.element.intrinsic_name}" if isinstance(kind, ir.VectorType) else kind.intrinsic_name
        signature = ir.FunctionType(result or kind, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name.format(suffix))
        return self.builder.call(function, arguments)

    def in_part(self, position: int, kind: Any, whole: Callable[..., Any], masked: Callable[..., Any]) -> None:
        """Emit ``whole(address)``, and ``masked(address, mask)`` for a count at ``position`` below `LANES`."""
        start, lanes = self.integer(1), cgutils.intp_t(LANES)
        if len(self.values) <= position:
            whole(self.address(0, start, lanes, kind))
            return
        count = self.integer(position)
        with self.builder.if_else(self.builder.icmp_signed(">=", count, lanes), likely=True) as (full, partial):
            with full:
                whole(self.address(0, start, lanes, kind))
            with partial:
                limit = self.repeated(self.builder.trunc(count, cgutils.int32_t))
                mask = self.builder.icmp_signed("<", limit.type(list(range(LANES))), limit)
                masked(self.address(0, start, count, kind), mask)


def vector_among(*kinds: Any) -> Any:
    vectors = {kind for kind in kinds if isinstance(kind, Vector)}
    return vectors.pop() if len(vectors) == 1 else None


def emits(function: Any, typer: Callable[..., Any], *patterns: tuple[Any, ...]) -> Callable[..., Any]:
    """Make the decorated function emit ``function``, for the arguments to which ``typer`` gives a result type."""

    def register(emit: Callable[[Call], Any]) -> Callable[[Call], Any]:
        type_callable(function)(lambda context: typer)
        for pattern in patterns or [(types.VarArg(types.Any),)]:
            lower_builtin(function, *pattern)(lambda *call: emit(Call(*call)))
        return emit

    return register

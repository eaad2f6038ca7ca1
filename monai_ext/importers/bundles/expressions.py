"""The value of a bundle's ``$`` expression, worked out from its syntax tree. None of the expression is run."""

import ast
import enum
import operator
import os
import re
from collections.abc import Callable, Mapping
from typing import Any

import monai.utils
import numpy as np
import torch

from monai_ext.errors import InputError

_REFERENCE = re.compile(r"@\w+(?:(?:#|::)\w+)*")
_DTYPE = re.compile(r"(?:torch|numpy|np)\.((?:float|u?int)\d+|bool)")
_ENUM = re.compile(r"monai\.(?:utils|utils\.enums|engines|engines\.utils)\.(\w+)\.([A-Z_\d]+)")
_DTYPE_ALIASES = {"torch.float": "float32", "torch.double": "float64", "torch.half": "float16", "torch.long": "int64"}
_DEVICE = re.compile(r"(cpu|cuda|mps)(:\d+)?")
_LONGEST = 100_000
_LARGEST = 2**64
_OPERATORS: dict[type, Callable[..., Any]] = {
    **{ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv},
    **{ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: operator.pow},
    **{ast.BitAnd: operator.and_, ast.BitOr: operator.or_},
    ast.USub: operator.neg,
    ast.Not: operator.not_,
    **{ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le},
    **{ast.Gt: operator.gt, ast.GtE: operator.ge, ast.Is: operator.is_, ast.IsNot: operator.is_not},
    **{ast.In: lambda item, whole: item in whole, ast.NotIn: lambda item, whole: item not in whole},
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{function.__name__: function for function in (len, int, float, bool, abs, min, max, sorted, list)},
    "tuple": list,
    "sum": lambda numbers: sum(numbers),
    "range": lambda *ends: list(numbers) if len(numbers := range(*ends)) <= _LONGEST else _refuse(),
    "str": lambda value: str(value) if isinstance(value, str | int | float) else _refuse(),
    "os.path.join": os.path.join,
    "torch.cuda.is_available": lambda: False,
    "torch.from_numpy": torch.from_numpy,
}


class NotConstantError(Exception):
    """Only running the expression would give its value."""


class Expression:
    def __init__(self, text: str) -> None:
        self.references: dict[str, str] = {}
        """The entry that each placeholder in `source` stands for."""
        self.source = _REFERENCE.sub(self._placeholder, text.removeprefix("$").strip())
        self.tree = ast.parse(self.source, mode="eval").body

    def _placeholder(self, reference: re.Match[str]) -> str:
        self.references[name := f"reference_{len(self.references)}_"] = reference[0][1:]
        return name


class Folding:
    """``names`` gives the value of a name, and ``functions`` are further ones that an expression may call."""

    def __init__(self, names: Callable[[str], Any], functions: Mapping[str, Callable[..., Any]]) -> None:
        self._names, self._functions = names, {**_FUNCTIONS, **functions}

    def value(self, node: ast.AST | None) -> Any:
        match node:
            case None:
                return None
            case ast.Constant(value=str() | int() | float() | None):
                return node.value
            case ast.Name():
                return self._names(node.id)
            case ast.List() | ast.Tuple():
                return [self.value(item) for item in node.elts]
            case ast.Dict() if None not in node.keys:
                return {self.value(key): self.value(item) for key, item in zip(node.keys, node.values, strict=True)}
            case ast.IfExp():
                return self.value(node.body if self.value(node.test) else node.orelse)
            case ast.BoolOp():
                for operand in node.values:
                    if bool(value := self.value(operand)) == isinstance(node.op, ast.Or):
                        break
                return value
            case ast.UnaryOp():
                return _operate(node.op, self.value(node.operand))
            case ast.BinOp():
                return _operate(node.op, self.value(node.left), self.value(node.right))
            case ast.Compare(ops=[comparison], comparators=[right]):
                return _operate(comparison, self.value(node.left), self.value(right))
            case ast.Slice():
                return slice(self.value(node.lower), self.value(node.upper), self.value(node.step))
            case ast.Subscript() if not is_component(whole := self.value(node.value)):
                return whole[self.value(node.slice)]
            case ast.JoinedStr():
                return _bounded("".join(self.value(part) for part in node.values))
            case ast.FormattedValue(conversion=-1, format_spec=None):
                return _FUNCTIONS["str"](self.value(node.value))
            case ast.Attribute():
                return _named_constant(ast.unparse(node))
            case ast.Call():
                return self._call(node)
        raise NotConstantError

    def _call(self, node: ast.Call) -> Any:
        name = ast.unparse(node.func)
        if name == "torch.device":  # A model runs where `predict` is told to run it.
            return "cpu"
        options = {keyword.arg for keyword in node.keywords}
        if name in self._functions and options <= ({"map_location", "weights_only"} if name == "torch.load" else set()):
            arguments = [self.value(argument) for argument in node.args]
            return _refuse() if any(map(is_component, arguments)) else self._functions[name](*arguments)
        if not isinstance(node.func, ast.Attribute) or options:
            raise NotConstantError
        owner, method = self.value(node.func.value), node.func.attr
        if is_component(owner):
            places = (self.value(argument) for argument in node.args)
            if method in ("to", "eval", "cpu", "cuda") and all(_DEVICE.fullmatch(str(place)) for place in places):
                return owner
        elif isinstance(owner, Mapping) and method in ("keys", "values") and not node.args:
            return list(getattr(owner, method)())
        raise NotConstantError


def is_component(value: Any) -> bool:
    return isinstance(value, Mapping) and "_target_" in value


def as_data(value: Any) -> Any:
    """A value as a config can hold it, or else raise `NotConstantError`. An array becomes a component."""
    if isinstance(value, enum.Enum):
        return as_data(value.value)
    if value is None or type(value) in (str, int, float, bool):
        return value
    if isinstance(value, np.generic):
        return as_data(value.item())
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        if value.size > _LONGEST:
            raise InputError(f"an array of {value.size:,} values is too large for a model's config")
        return {"_target_": "numpy.array", "object": value.tolist(), "dtype": value.dtype.name}
    if isinstance(value, torch.Tensor):
        return {"_target_": "torch.as_tensor", "data": as_data(value.detach().cpu().numpy())}
    if isinstance(value, list | tuple | range):
        return [as_data(item) for item in value]
    if isinstance(value, Mapping):
        return {as_data(key): as_data(item) for key, item in value.items()}
    if isinstance(value, torch.dtype | np.dtype | os.PathLike):
        return str(value).removeprefix("torch.")
    return "cpu" if isinstance(value, torch.device) else _refuse()


def _named_constant(name: str) -> Any:
    if dtype := _DTYPE.fullmatch(_DTYPE_ALIASES.get(name, name)):
        return dtype[1]
    if (member := _ENUM.fullmatch(name)) and isinstance(kind := getattr(monai.utils, member[1], None), enum.EnumMeta):
        return kind[member[2]].value
    return _DTYPE_ALIASES.get(name) or _refuse()


def _operate(operation: ast.AST, *operands: Any) -> Any:
    """Results are bounded, since a short expression could otherwise fill the memory."""
    if type(operation) not in _OPERATORS or any(isinstance(item, np.ndarray | torch.Tensor) for item in operands):
        raise NotConstantError
    lengths = [len(item) for item in operands if isinstance(item, str | list)]
    if isinstance(operation, ast.Mult) and lengths:
        counts = [item for item in operands if isinstance(item, int)]
        if counts and lengths[0] * counts[0] > _LONGEST:
            raise NotConstantError
    if (isinstance(operation, ast.Mod) and lengths) or (isinstance(operation, ast.Pow) and abs(operands[1]) > 64):
        raise NotConstantError
    return _bounded(_OPERATORS[type(operation)](*operands))


def _bounded(value: Any) -> Any:
    is_long = isinstance(value, str | list) and len(value) > _LONGEST
    return _refuse() if is_long or (isinstance(value, int) and abs(value) > _LARGEST) else value


def _refuse() -> Any:
    raise NotConstantError

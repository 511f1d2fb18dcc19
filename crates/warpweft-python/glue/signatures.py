"""The signatures of a module's Rust functions, and the user's functions that describe an op."""

from __future__ import annotations

import inspect
import keyword
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Shape = Sequence[Any]


@dataclass(frozen=True)
class Type:
    """The type of a parameter or of a result."""

    kind: str
    # What a list, an optional value or a tuple holds.
    items: tuple[Type, ...] = ()
    dtype: str = ""
    rank: int = 0
    is_written: bool = False

    @staticmethod
    def parse(fields: dict[str, Any]) -> Type:
        return Type(**{**fields, "items": tuple(map(Type.parse, fields["items"]))})

    @property
    def required(self) -> Type:
        """The type of the values other than `None`."""
        return self.items[0].required if self.kind == "optional" else self

    @property
    def is_tensor(self) -> bool:
        return self.required.kind == "tensor"

    @property
    def is_differentiable(self) -> bool:
        return self.required.dtype.startswith(("float", "bfloat", "complex"))


@dataclass(frozen=True)
class Overload:
    """One instance of a generic function."""

    parameters: tuple[Type, ...]
    result: Type

    @property
    def results(self) -> tuple[Type, ...]:
        return {"None": (), "tuple": self.result.items}.get(self.result.kind, (self.result,))


@dataclass(frozen=True)
class Signature:
    name: str
    doc: str
    parameters: tuple[str, ...]
    # Each parameter's default, as a Python literal.
    defaults: tuple[str | None, ...]
    overloads: tuple[Overload, ...]

    @staticmethod
    def parse(
        name: str,
        doc: str,
        parameters: list[str],
        defaults: list[str | None],
        overloads: list[tuple[list[dict[str, Any]], dict[str, Any]]],
    ) -> Signature:
        parsed = tuple(
            Overload(tuple(map(Type.parse, types)), Type.parse(result))
            for types, result in overloads
        )
        # An optional parameter defaults to `None`, unless one without a default follows it.
        for index, parameter in reversed(list(enumerate(parsed[0].parameters))):
            if defaults[index] is None and parameter.kind != "optional":
                break
            defaults[index] = defaults[index] or "None"
        names = tuple(map(identifier, parameters))
        return Signature(identifier(name), inspect.cleandoc(doc), names, tuple(defaults), parsed)

    @staticmethod
    def of(function: Callable[..., Any]) -> Signature:
        signature = getattr(function, "__warpweft__", None)
        if not isinstance(signature, Signature):
            raise TypeError(f"{function!r} is not one of this module's Rust functions")
        return signature

    @property
    def types(self) -> tuple[Type, ...]:
        """The parameters' types, apart from their elements, which depend on the overload."""
        return self.overloads[0].parameters

    def declare(self, annotations: Sequence[str] | None = None) -> str:
        """The parameters as `def` lists them."""
        declared = []
        for index, (name, default) in enumerate(zip(self.parameters, self.defaults, strict=True)):
            annotation = f": {annotations[index]}" if annotations else ""
            declared.append(f"{name}{annotation}" + (f" = {default}" if default else ""))
        return ", ".join(declared)

    def define(self, body: Callable[..., Any], module: str) -> Callable[..., Any]:
        """A Python function with this signature, which passes all its arguments by position."""
        scope: dict[str, Any] = {"__body__": body, "__name__": module}
        call = f"__body__({', '.join(self.parameters)})"
        source = f"def {self.name}({self.declare()}): return {call}"
        exec(compile(source, f"<{module}>", "exec"), scope)
        function: Callable[..., Any] = scope[self.name]
        function.__doc__ = self.describe()
        return function

    def describe(self) -> str:
        """The docstring, with a line for each tensor."""
        lines = []
        for index, name in enumerate(self.parameters):
            types = [overload.parameters[index].required for overload in self.overloads]
            if types[0].is_tensor:
                dtypes = " or ".join(dict.fromkeys(tensor.dtype for tensor in types))
                written = ", written in place" if types[0].is_written else ""
                ranks = " or ".join(dict.fromkeys(str(tensor.rank) for tensor in types))
                lines.append(f"{name}: {dtypes}, of rank {ranks}{written}")
        return "\n\n".join(filter(None, [self.doc, "\n".join(lines)]))

    def choose(self, arguments: Sequence[Any]) -> Overload:
        """The overload for a framework's abstract tensors. It refuses what a call would."""
        candidates = list(self.overloads)
        for index, (name, argument) in enumerate(zip(self.parameters, arguments, strict=False)):
            if not self.types[index].is_tensor or argument is None:
                continue
            dtype = dtype_name(argument)
            types = [candidate.parameters[index].required for candidate in candidates]
            ranks = dict.fromkeys(wanted.rank for wanted in types if wanted.dtype == dtype)
            if not ranks:
                dtypes = " or ".join(dict.fromkeys(wanted.dtype for wanted in types))
                raise TypeError(f"{self.name}(): `{name}` must hold {dtypes}, not {dtype}")
            if argument.ndim not in ranks:
                axes = " or ".join(map(str, ranks)) + " dimension" + "s" * (list(ranks) != [1])
                shape = list(argument.shape)
                raise ValueError(
                    f"{self.name}(): `{name}` must have {axes}, and has the shape {shape}"
                )
            candidates = [
                candidate
                for candidate, wanted in zip(candidates, types, strict=True)
                if (wanted.dtype, wanted.rank) == (dtype, argument.ndim)
            ]
        return candidates[0]


def identifier(name: str) -> str:
    return f"{name}_" if keyword.iskeyword(name) else name


def dtype_name(tensor: Any) -> str:
    return str(tensor.dtype).removeprefix("torch.")


class Callback:
    """A function of the user's, which is given the values that its parameters name."""

    def __init__(self, function: Callable[..., Any], what: str, offered: Sequence[str]) -> None:
        self.function = function
        self.names = []
        for name, parameter in inspect.signature(function).parameters.items():
            if offered.count(name) > 1:
                raise TypeError(f"{what} takes `{name}`, so no Rust parameter can have that name")
            if name in offered and parameter.kind is not parameter.VAR_POSITIONAL:
                self.names.append(name)
            elif parameter.default is parameter.empty:
                raise TypeError(
                    f"{what} takes `{name}`, and its parameters must be named among: "
                    + ", ".join(offered)
                )

    def __call__(self, values: Mapping[str, Any]) -> Any:
        return self.function(**{name: values[name] for name in self.names})


class Op:
    """What every framework needs to know of a function, to use it without running it."""

    def __init__(
        self,
        function: Callable[..., Any],
        shape: Callable[..., Any] | None,
        backward: Callable[..., Any] | None,
    ) -> None:
        self.signature = signature = Signature.of(function)
        name, results = signature.name, signature.overloads[0].results
        self.has_tuple = signature.overloads[0].result.kind == "tuple"
        self.written = [
            index for index, wanted in enumerate(signature.types) if wanted.required.is_written
        ]
        if any(result.kind != "tensor" for result in results):
            raise TypeError(f"`{name}` cannot be an op, since an op returns only tensors")
        if not any(wanted.is_tensor for wanted in signature.types):
            raise TypeError(f"`{name}` cannot be an op, since it takes no tensor")
        if results and shape is None:
            raise TypeError(f"`{name}` returns a tensor, so its op needs `shape`")
        if backward is not None and self.written:
            raise TypeError(f"`{name}` writes an argument, so its op cannot have `backward`")
        names = signature.parameters
        self.shape = shape and Callback(shape, f"the `shape` of `{name}`", names)
        self.backward = backward and Callback(
            backward, f"the `backward` of `{name}`", ["grad", "out", *names]
        )

    def results(self, arguments: Sequence[Any]) -> list[tuple[Shape, str]]:
        """The shape and the element type of each result, for these arguments."""
        signature = self.signature
        results = signature.choose(arguments).results
        if not results or self.shape is None:
            return []
        given = self.shape(dict(zip(signature.parameters, arguments, strict=True)))
        shapes = given if self.has_tuple else [given]
        ranks = [result.rank for result in results]
        if not isinstance(shapes, Sequence) or ranks != [
            len(shape) if isinstance(shape, Sequence) else None for shape in shapes
        ]:
            wanted = (
                f"shapes of the ranks {ranks}" if self.has_tuple else f"a shape of rank {ranks[0]}"
            )
            raise ValueError(f"the `shape` of `{signature.name}` must give {wanted}, not {given!r}")
        return [(tuple(shape), result.dtype) for shape, result in zip(shapes, results, strict=True)]

    def needed(self, arguments: Sequence[Any], out: Any) -> dict[str, Any]:
        """The values that the backward function names, apart from the gradient."""
        assert self.backward is not None
        values = {"out": out, **dict(zip(self.signature.parameters, arguments, strict=True))}
        return {name: values[name] for name in self.backward.names if name != "grad"}

    def gradients(self, overload: Overload, needed: Mapping[str, Any], grad: Any) -> list[Any]:
        """Calls the backward function, and returns a gradient or `None` for each parameter."""
        assert self.backward is not None
        given = self.backward({**needed, "grad": grad})
        given = list(given) if isinstance(given, tuple | list) else [given]
        pairs = zip(self.signature.parameters, overload.parameters, strict=True)
        wanted = [name for name, parameter in pairs if parameter.is_differentiable]
        if len(given) != len(wanted):
            raise ValueError(
                f"the `backward` of `{self.signature.name}` must give a gradient for each of "
                f"{', '.join(wanted)}, and gave {len(given)}"
            )
        by_name = dict(zip(wanted, given, strict=True))
        return [by_name.get(name) for name in self.signature.parameters]

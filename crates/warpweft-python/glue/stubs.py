"""Writes a module's type stubs."""

from __future__ import annotations

import inspect
from collections.abc import Sequence

from .signatures import Signature, Type

HEAD = '''\
import typing as _typing
from collections import abc as _abc

class _Tensor(_typing.Protocol):
    """A tensor of PyTorch, JAX, CuPy or NumPy."""
    def __dlpack_device__(self) -> _typing.Any: ...

_T = _typing.TypeVar("_T", bound=_Tensor)
_Function: _typing.TypeAlias = _abc.Callable[..., _typing.Any]

class KernelPanic(RuntimeError):
    kernel: str
    file: str | None
    line: int | None

def synchronize() -> None: ...
def torch_op(
    function: _Function,
    shape: _Function | None = None,
    backward: _Function | None = None,
    name: str | None = None,
) -> _typing.Any: ...
def jax_op(
    function: _Function, shape: _Function | None = None, backward: _Function | None = None
) -> _Function: ...
'''


def annotation(wanted: Type, tensor: str, sequence: str) -> str:
    items = [annotation(item, tensor, sequence) for item in wanted.items]
    if wanted.kind == "tensor":
        return tensor
    if wanted.kind == "optional":
        return f"{items[0]} | None"
    if items:
        return f"{sequence if wanted.kind == 'list' else 'tuple'}[{', '.join(items)}]"
    return wanted.kind


def stub(signature: Signature) -> str:
    types, result = signature.types, signature.overloads[0].result
    first = next((index for index, wanted in enumerate(types) if wanted.is_tensor), None)
    # A result has the first tensor's type, unless that type could say too much about the elements.
    is_alike = (
        first is not None
        and types[first].kind == "tensor"
        and any(wanted.is_tensor for wanted in signature.overloads[0].results)
        and all(
            wanted.required.dtype in ("", overload.parameters[first].dtype)
            for overload in signature.overloads
            for wanted in overload.results
        )
    )
    parameters = [
        annotation(wanted, "_T" if is_alike and index == first else "_Tensor", "_abc.Sequence")
        for index, wanted in enumerate(types)
    ]
    returned = annotation(result, "_T" if is_alike else "_typing.Any", "list")
    head = f"def {signature.name}({signature.declare(parameters)}) -> {returned}:"
    return f"{head}\n    {signature.describe()!r}\n"


def stubs(doc: str | None, signatures: Sequence[Signature]) -> str:
    docstring = f"{inspect.cleandoc(doc)!r}\n" if doc else ""
    return "\n".join([docstring + HEAD, *map(stub, signatures)])

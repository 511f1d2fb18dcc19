"""Fills in the extension module, and has all that Rust calls."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from . import frameworks, jax_ops, torch_ops
from .signatures import Op, Signature
from .stubs import stubs

Function = Callable[..., Any]

# The Rust object that `install` is given.
runtime: Any = None


class KernelPanic(RuntimeError):
    """A kernel has panicked. What its launch could write is unspecified."""

    def __init__(
        self, message: str, kernel: str = "", file: str | None = None, line: int | None = None
    ) -> None:
        super().__init__(message)
        self.kernel = kernel
        self.file = file
        self.line = line


def framework_of(tensor_type: type) -> frameworks.Framework | None:
    return frameworks.framework_of(tensor_type, runtime.follow_default_stream)


def install(module: ModuleType, natives: Sequence[Any], rust_runtime: Any) -> None:
    global runtime
    runtime = rust_runtime
    library = module.__name__.rpartition(".")[2]
    xla_handler = runtime.xla_handler
    signatures = [Signature.parse(*native.describe()) for native in natives]
    rust_names = {
        signature.name: native.describe()[0]
        for signature, native in zip(signatures, natives, strict=True)
    }

    def synchronize() -> None:
        """Waits for the work of this module's calls, and raises any kernel's panic."""
        runtime.synchronize()

    def torch_op(
        function: Function,
        shape: Function | None = None,
        backward: Function | None = None,
        name: str | None = None,
    ) -> Any:
        """Registers one of this module's functions with `torch.library`, and returns the op.

        `shape` gives the shape of the result, or a tuple of shapes. `backward` gives a gradient for
        each tensor of floats that the function takes. Each takes, by name, those of the function's
        arguments that it needs. `backward` can also take `grad` and `out`, the function's result.
        """
        op = Op(function, shape, backward)
        return torch_ops.register(f"{library}::{name or op.signature.name}", function, op)

    def jax_op(
        function: Function, shape: Function | None = None, backward: Function | None = None
    ) -> Function:
        """Returns one of this module's functions in a form that JAX can trace.

        `shape` and `backward` are as for `torch_op`. The new value of each tensor that the function
        writes is returned, after the function's own results.
        """
        op, target = Op(function, shape, backward), f"warpweft.{module.__name__}"
        jax_ops.register_target(target, xla_handler)
        return jax_ops.define(target, rust_names[op.signature.name], op, module.__name__)

    exported: dict[str, Any] = {
        item.__name__: item for item in (KernelPanic, synchronize, torch_op, jax_op)
    }
    for name, item in exported.items():
        item.__module__, item.__qualname__ = module.__name__, name
    for signature, native in zip(signatures, natives, strict=True):
        if signature.name in exported:
            raise ImportError(f"the module `{library}` has two items named `{signature.name}`")
        exported[signature.name] = function = signature.define(native.call, module.__name__)
        vars(function)["__warpweft__"] = signature
    vars(module).update(
        exported,
        __all__=list(exported),
        __warpweft_stubs__=lambda: stubs(module.__doc__, signatures),
    )

"""Calls a Rust function through XLA's FFI. `src/xla/mod.rs` describes the attributes."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable, Sequence
from typing import Any

from .signatures import Op, Type


@functools.cache
def register_target(target: str, handler: Callable[[bool], Any]) -> None:
    import jax

    jax.ffi.register_ffi_target(target, handler(False), platform="cpu")
    jax.ffi.register_ffi_target(target, handler(True), platform="CUDA")


def attribute(value: Any, wanted: Type, name: str) -> Any:
    """A plain argument in a form that XLA passes whole. The Rust function checks its range."""
    import jax
    import numpy

    if isinstance(value, jax.core.Tracer):
        raise TypeError(f"{name} must be static under `jax.jit`, since it is not a tensor")
    wanted = wanted.required
    if wanted.kind == "list" and isinstance(value, list | tuple):
        dtype = {"bool": numpy.bool_, "int": numpy.int64}.get(wanted.items[0].kind, numpy.float64)
        return numpy.array([attribute(item, wanted.items[0], name) for item in value], dtype)
    if isinstance(value, bool | numpy.bool_):
        if wanted.kind == "bool":
            return numpy.bool_(value)
    elif wanted.kind == "int" and isinstance(value, numbers.Integral):
        return numpy.int64(int(value)) if -(2**63) <= int(value) < 2**63 else str(value)
    elif wanted.kind == "float" and isinstance(value, numbers.Real):
        return numpy.float64(float(value))
    elif wanted.kind == "str" and isinstance(value, str):
        return value
    raise TypeError(f"{name} must be of type {wanted.kind}, not {type(value).__name__}")


def ffi_call(target: str, rust_name: str, op: Op, arguments: Sequence[Any]) -> Any:
    import jax

    signature = op.signature
    results = [jax.ShapeDtypeStruct(shape, dtype) for shape, dtype in op.results(arguments)]
    operands: list[Any] = []
    attributes: dict[str, Any] = {"function": rust_name}
    aliases = {}
    for index, (wanted, value) in enumerate(zip(signature.types, arguments, strict=True)):
        if value is None and wanted.kind == "optional":
            continue
        name = f"{signature.name}(): `{signature.parameters[index]}`"
        if wanted.is_tensor:
            if index in op.written:
                aliases[len(operands)] = len(results)
                results.append(jax.ShapeDtypeStruct(value.shape, value.dtype))
            operands.append(value)
            value, wanted = len(operands) - 1, Type("int")
        attributes[f"argument{index}"] = attribute(value, wanted, name)
    call = jax.ffi.ffi_call(target, results, input_output_aliases=aliases, vmap_method="sequential")
    outputs = tuple(call(*operands, **attributes))
    return outputs[0] if len(outputs) == 1 else outputs


def define(target: str, rust_name: str, op: Op, module: str) -> Callable[..., Any]:
    import jax

    signature = op.signature

    def run(*arguments: Any) -> Any:
        places = []
        for index, (wanted, value) in enumerate(zip(signature.types, arguments, strict=True)):
            if wanted.is_tensor and (value is not None or wanted.kind != "optional"):
                if not hasattr(value, "dtype"):
                    raise TypeError(
                        f"{signature.name}(): `{signature.parameters[index]}` must be a tensor, "
                        f"not {type(value).__name__}"
                    )
                places.append(index)

        def merged(tensors: Sequence[Any]) -> list[Any]:
            replaced = dict(zip(places, tensors, strict=True))
            return [replaced.get(index, value) for index, value in enumerate(arguments)]

        def call(*tensors: Any) -> Any:
            return ffi_call(target, rust_name, op, merged(tensors))

        # This comes first, since JAX would quietly narrow a NumPy array of 64 bits.
        overload = signature.choose(arguments)
        tensors = [jax.numpy.asarray(arguments[index]) for index in places]
        if op.backward is None:
            return call(*tensors)

        # Only arrays can be residuals, so the plain values stay in this closure.
        plain = {
            name: value
            for index, (name, value) in enumerate(zip(signature.parameters, arguments, strict=True))
            if index not in places
        }
        dtypes = {index: tensor.dtype for index, tensor in zip(places, tensors, strict=True)}

        differentiable = jax.custom_vjp(call)

        def forward(*tensors: Any) -> tuple[Any, dict[str, Any]]:
            out = differentiable(*tensors)
            needed = op.needed(merged(tensors), out)
            return out, {name: value for name, value in needed.items() if name not in plain}

        def backward(needed: dict[str, Any], grad: Any) -> tuple[Any, ...]:
            gradients = op.gradients(overload, {**plain, **needed}, grad)
            return tuple(
                None if gradients[index] is None else gradients[index].astype(dtype)
                for index, dtype in dtypes.items()
            )

        differentiable.defvjp(forward, backward)
        return differentiable(*tensors)

    return signature.define(run, module)

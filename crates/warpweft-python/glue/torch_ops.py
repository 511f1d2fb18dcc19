"""Registers a Rust function with `torch.library`."""

from __future__ import annotations

import json
from ast import literal_eval
from collections.abc import Callable
from typing import Any

from .signatures import Op, Signature, Type

PLAIN_TYPES = {"bool": "bool", "int": "SymInt", "float": "float", "str": "str"}


def schema_type(wanted: Type, index: int) -> str:
    if wanted.kind == "tensor":
        return f"Tensor(a{index}!)" if wanted.is_written else "Tensor"
    if wanted.kind in PLAIN_TYPES:
        return PLAIN_TYPES[wanted.kind]
    return schema_type(wanted.items[0], index) + ("?" if wanted.kind == "optional" else "[]")


def schema(signature: Signature) -> str:
    parameters = []
    for index, name in enumerate(signature.parameters):
        default = signature.defaults[index]
        if default and isinstance(literal_eval(default), str):
            default = json.dumps(literal_eval(default), ensure_ascii=False)
        declared = f"{schema_type(signature.types[index], index)} {name}"
        parameters.append(f"{declared}={default}" if default else declared)
    results = ", ".join("Tensor" for _ in signature.overloads[0].results)
    return f"({', '.join(parameters)}) -> ({results})"


def register(qualified_name: str, function: Callable[..., Any], op: Op) -> Any:
    import torch

    signature = op.signature

    def run_on_fakes(*arguments: Any) -> Any:
        like = next(argument for argument in arguments if isinstance(argument, torch.Tensor))
        results = tuple(
            like.new_empty(shape, dtype=getattr(torch, dtype))
            for shape, dtype in op.results(arguments)
        )
        return results if op.has_tuple else next(iter(results), None)

    def save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        from torch.utils._pytree import tree_flatten

        leaves, ctx.structure = tree_flatten(op.needed(inputs, output))
        ctx.save_for_backward(*(leaf if torch.is_tensor(leaf) else None for leaf in leaves))
        ctx.plain = [None if torch.is_tensor(leaf) else leaf for leaf in leaves]
        ctx.overload = signature.choose(inputs)
        ctx.is_absent = [value is None for value in inputs]

    def differentiate(ctx: Any, *grads: Any) -> tuple[Any, ...]:
        pairs = zip(ctx.saved_tensors, ctx.plain, strict=True)
        needed = ctx.structure.unflatten(
            [plain if saved is None else saved for saved, plain in pairs]
        )
        gradients = op.gradients(ctx.overload, needed, grads if op.has_tuple else grads[0])
        return tuple(
            None if is_absent else gradient
            for gradient, is_absent in zip(gradients, ctx.is_absent, strict=True)
        )

    registered = torch.library.custom_op(
        qualified_name,
        function,
        mutates_args=[signature.parameters[index] for index in op.written],
        schema=schema(signature),
    )
    registered.register_fake(signature.define(run_on_fakes, function.__module__))
    if op.backward is not None:
        registered.register_autograd(differentiate, setup_context=save)
    return registered

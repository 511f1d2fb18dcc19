"""Registers a Rust function with `torch.library`."""

from __future__ import annotations

import contextlib
import json
from ast import literal_eval
from collections.abc import Callable
from typing import Any

from .signatures import Op, Signature, Type

PLAIN_TYPES = {"bool": "bool", "int": "SymInt", "float": "float", "str": "str"}

MOST_CHECKED = 64

# The library that has each op, which is replaced if the op is registered again.
LIBRARIES: dict[str, Any] = {}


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

    checked: set[tuple[Any, ...]] = set()

    def run(*arguments: Any) -> Any:
        out = function(*arguments)
        shapes = tuple(
            result.shape for result in (out if op.has_tuple else [out]) if out is not None
        )
        # A compiled program trusts `shape`, so it is compared with the first few shapes to come.
        if len(checked) < MOST_CHECKED and shapes not in checked:
            # A shape that depends on the data can be asked for only while tracing.
            with contextlib.suppress(RuntimeError):
                given = tuple(shape for shape, _ in op.results(arguments))
                if given != shapes:
                    raise ValueError(
                        f"{signature.name}(): the results have the shapes "
                        f"{[list(shape) for shape in shapes]}, and the op's `shape` gave "
                        f"{[list(shape) for shape in given]}"
                    )
            checked.add(shapes)
        return out

    def run_on_fakes(*arguments: Any) -> Any:
        like = next(argument for argument in arguments if isinstance(argument, torch.Tensor))
        results = tuple(
            like.new_empty(shape, dtype=getattr(torch, dtype))
            for shape, dtype in op.results(arguments)
        )
        return results if op.has_tuple else next(iter(results), None)

    def save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        from torch.utils._pytree import tree_flatten

        if op.backward is None:
            return
        leaves, ctx.structure = tree_flatten(op.needed(inputs, output))
        ctx.save_for_backward(*(leaf if torch.is_tensor(leaf) else None for leaf in leaves))
        ctx.plain = [None if torch.is_tensor(leaf) else leaf for leaf in leaves]
        ctx.overload = signature.choose(inputs)
        ctx.is_absent = [value is None for value in inputs]

    def differentiate(ctx: Any, *grads: Any) -> tuple[Any, ...]:
        if op.backward is None:
            raise RuntimeError(f"the op `{qualified_name}` was registered without `backward`")
        pairs = zip(ctx.saved_tensors, ctx.plain, strict=True)
        needed = ctx.structure.unflatten(
            [plain if saved is None else saved for saved, plain in pairs]
        )
        gradients = op.gradients(ctx.overload, needed, grads if op.has_tuple else grads[0])
        return tuple(
            None if is_absent else gradient
            for gradient, is_absent in zip(gradients, ctx.is_absent, strict=True)
        )

    def refuse_gradients(*arguments: Any) -> Any:
        for name, value in zip(signature.parameters, arguments, strict=False):
            if torch.is_grad_enabled() and torch.is_tensor(value) and value.requires_grad:
                raise ValueError(
                    f"{signature.name}(): `{name}` requires a gradient, and an op that writes an "
                    "argument has none"
                )
        with torch._C._AutoDispatchBelowAutograd():
            return registered(*arguments)

    if qualified_name in LIBRARIES:
        LIBRARIES.pop(qualified_name)._destroy()
    namespace, name = qualified_name.split("::")
    LIBRARIES[qualified_name] = library = torch.library.Library(namespace, "FRAGMENT")
    library.define(name + schema(signature), tags=[torch.Tag.pt2_compliant_tag])
    registered = getattr(getattr(torch.ops, namespace), name).default
    library.impl(name, signature.define(run, function.__module__), "CompositeExplicitAutograd")
    fake = signature.define(run_on_fakes, function.__module__)
    torch.library.register_fake(registered, fake, lib=library)
    if op.written:
        library.impl(name, refuse_gradients, "Autograd")
    else:
        torch.library.register_autograd(registered, differentiate, setup_context=save, lib=library)
    return registered

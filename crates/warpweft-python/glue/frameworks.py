"""How each framework shares its tensors, finds its current stream and makes new tensors.

No framework is imported here. Each is in `sys.modules` by the time that one of its tensors arrives.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

DLPACK_VERSION = (1, 1)

# DLPack's numbers for a device, and for a stream.
CUDA, CUDA_MANAGED = 2, 13
NO_STREAM, LEGACY_STREAM = -1, 1

# A capsule, and the name of its elements' true type if they travel as integers.
Exported = tuple[Any, str | None]

# Makes a stream of a GPU wait for its legacy default stream.
Follow = Callable[[int, int], None]


def capsule_of(tensor: Any, stream: int | None) -> Any:
    try:
        return tensor.__dlpack__(stream=stream, max_version=DLPACK_VERSION)
    except TypeError:
        # That is how a producer says that it predates DLPack 1.0.
        return tensor.__dlpack__(stream=stream)


class Framework:
    """Any library that has DLPack and the array API. Its work goes on the legacy default stream."""

    # A capsule with DLPack's table of C functions, which replace `export` and `current_stream`.
    exchange: Any = None
    # Whether memory is freed and reused in the order of the current stream.
    is_stream_ordered = False
    # Whether `admit` accepts every tensor that is only read, needs no gradient and is not lazy, and
    # there are the methods `admit_call` and `require_memory`.
    has_torch_flags = False

    def __init__(self, follow: Follow) -> None:
        self.follow = follow

    def admit(self, tensor: Any, is_written: bool) -> None:
        """Raises an error if DLPack would lose something that matters about an argument."""

    def export(self, tensor: Any) -> Exported:
        is_on_gpu = tensor.__dlpack_device__()[0] in (CUDA, CUDA_MANAGED)
        return capsule_of(tensor, LEGACY_STREAM if is_on_gpu else None), None

    def current_stream(self, gpu: int) -> int:
        return LEGACY_STREAM

    def maker(self, dtype: str) -> Callable[..., Any]:
        """A function of a tensor and then sizes, or an empty tuple, like PyTorch's `new_empty`."""
        return lambda like, *sizes: self.empty(like, () if sizes == ((),) else sizes, dtype)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        if not hasattr(like, "__array_namespace__"):
            raise TypeError(
                f"cannot make a result like a {type(like).__name__}, which lacks the array API"
            )
        library = like.__array_namespace__()
        return library.empty(shape, dtype=getattr(library, dtype), device=like.device)

    def hand_over(self, tensor: Any) -> Any:
        """Returns the same memory, as a tensor whose uses wait for the default stream."""
        return tensor.__array_namespace__().from_dlpack(Unfinished(tensor, self.follow))


class Unfinished:
    """Offers a tensor that work on the legacy default stream is still writing."""

    def __init__(self, tensor: Any, follow: Follow) -> None:
        self.tensor = tensor
        self.follow = follow

    def __dlpack_device__(self) -> Any:
        return self.tensor.__dlpack_device__()

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> Any:
        if stream not in (None, NO_STREAM, LEGACY_STREAM):
            self.follow(self.__dlpack_device__()[1], stream)
        return self.tensor.__dlpack__(stream=stream, **options)


class NumPy(Framework):
    """NumPy has narrow floats only from `ml_dtypes`, and does not export those."""

    library = "numpy"
    is_stream_ordered = True
    stream: int | None = None

    def admit(self, tensor: Any, is_written: bool) -> None:
        if hasattr(tensor, "mask"):
            raise ValueError("its mask would be ignored")

    def export(self, tensor: Any) -> Exported:
        dtype = tensor.dtype
        if dtype.type.__module__ == "ml_dtypes":
            return capsule_of(tensor.view(f"u{dtype.itemsize}"), self.stream), dtype.name
        return capsule_of(tensor, self.stream), None

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        if dtype.startswith(("bfloat", "float8")):
            import ml_dtypes

            dtype = getattr(ml_dtypes, dtype)
        return sys.modules[self.library].empty(shape, dtype)


class CuPy(NumPy):
    library = "cupy"
    stream = NO_STREAM

    def current_stream(self, gpu: int) -> int:
        return int(sys.modules["cupy"].cuda.get_current_stream(gpu).ptr)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        with like.device:
            return super().empty(like, shape, dtype)


class Torch(Framework):
    is_stream_ordered = True
    has_torch_flags = True

    def __init__(self, follow: Follow) -> None:
        super().__init__(follow)
        self.torch = torch = sys.modules["torch"]
        self.exchange = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
        self.increment_version = torch.autograd.graph.increment_version
        self.forward_ad = torch.autograd.forward_ad
        self.is_tracing = torch._C._is_tracing

    def admit_call(self) -> None:
        if self.forward_ad._current_level >= 0:
            raise ValueError("forward-mode differentiation is on, and this call has no tangent")
        if self.is_tracing():
            raise ValueError("`torch.jit.trace` would miss this call; use an op from `torch_op`")

    def require_memory(self, tensor: Any) -> None:
        if tensor.untyped_storage().data_ptr() == 0:
            raise ValueError("it has no memory of its own")

    def admit(self, tensor: Any, is_written: bool) -> None:
        if tensor.requires_grad and self.torch.is_grad_enabled():
            raise ValueError(
                "it requires a gradient, which this call would lose; use an op from `torch_op`, "
                "or detach the tensor"
            )
        if tensor.is_neg() or tensor.is_conj():
            raise ValueError(
                "it is negated or conjugated lazily; use `resolve_neg` or `resolve_conj`"
            )
        if is_written:
            self.increment_version(tensor)

    def export(self, tensor: Any) -> Exported:
        return self.torch.utils.dlpack.to_dlpack(tensor.detach()), None

    def current_stream(self, gpu: int) -> int:
        return int(self.torch.cuda.current_stream(gpu).cuda_stream)

    def maker(self, dtype: str) -> Callable[..., Any]:
        return functools.partial(self.torch.Tensor.new_empty, dtype=getattr(self.torch, dtype))


class AbstractTorch(Torch):
    """A subclass that has no memory of its own, such as the tensors that `torch.compile` traces."""

    has_torch_flags = False

    def admit(self, tensor: Any, is_written: bool) -> None:
        raise ValueError(
            f"a {type(tensor).__name__} has no memory of its own; use an op from `torch_op`"
        )


class Jax(Framework):
    def admit(self, tensor: Any, is_written: bool) -> None:
        if isinstance(tensor, sys.modules["jax"].core.Tracer):
            raise ValueError("JAX is tracing it; use an op from `jax_op`")
        if is_written:
            raise ValueError(
                "it is written, and JAX's arrays are read-only; use an op from `jax_op`"
            )

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        jax = sys.modules["jax"]
        (device,) = like.devices()
        with jax.ensure_compile_time_eval(), jax.enable_x64(True):
            return jax.numpy.zeros(shape, dtype, device=device)

    def hand_over(self, tensor: Any) -> Any:
        jax = sys.modules["jax"]
        with jax.ensure_compile_time_eval(), jax.enable_x64(True):
            return super().hand_over(tensor)


def framework_of(tensor_type: type, follow: Follow) -> Framework | None:
    """The framework of a type, or `None` if it is not a tensor's."""

    def is_a(library: str, name: str) -> bool:
        base = getattr(sys.modules.get(library), name, None)
        return base is not None and issubclass(tensor_type, base)

    if is_a("torch", "Tensor"):
        plain = sys.modules["torch"].Tensor.__torch_dispatch__
        is_plain = getattr(tensor_type, "__torch_dispatch__", None) is plain
        return Torch(follow) if is_plain else AbstractTorch(follow)
    if is_a("numpy", "ndarray"):
        return NumPy(follow)
    if is_a("cupy", "ndarray"):
        return CuPy(follow)
    if is_a("jax", "Array") or is_a("jax.core", "Tracer"):
        return Jax(follow)
    return Framework(follow) if hasattr(tensor_type, "__dlpack__") else None

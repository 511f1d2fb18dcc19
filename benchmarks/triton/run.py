"""Times the ops of `examples/pytorch` against Triton's. It needs their wheel, PyTorch and a GPU."""

import functools
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import baselines
import ml_ops
import torch
from triton.testing import do_bench

ROUNDS = 3

# An op's name, its shape, and its arguments.
Case = tuple[str, tuple[int, int], tuple[torch.Tensor, ...]]


def cases(dtype: torch.dtype) -> Iterator[Case]:
    def random(*shape: int) -> torch.Tensor:
        return torch.randn(shape, device="cuda", dtype=dtype)

    for shape in [(16384, 4096), (8192, 5120)]:
        grad, x, weight = random(*shape), random(*shape), random(shape[1])
        yield "rms_norm", shape, (x, weight)
        yield "rms_norm_backward", shape, (grad, x, weight)
    shape = (8192, 11008)
    grad, gate, up = random(*shape), random(*shape), random(*shape)
    yield "swiglu", shape, (gate, up)
    yield "swiglu_backward", shape, (grad, gate, up)
    for shape in [(4096, 32000), (4096, 50257)]:
        logits, targets = random(*shape), torch.randint(shape[1], shape[:1], device="cuda")
        yield "cross_entropy", shape, (logits, targets)
        grad, log_sums = random(shape[0]).float(), logits.float().logsumexp(1)
        yield "cross_entropy_backward", shape, (grad, logits, targets, log_sums)


def microseconds(call: Callable[[], Any]) -> float:
    """The median time on the GPU, with the L2 cache cleared before each call."""
    return 1000 * float(do_bench(call, warmup=10, rep=40, return_mode="median"))


def theirs(name: str, arguments: tuple[torch.Tensor, ...]) -> Callable[[], Any]:
    call = functools.partial(getattr(baselines, name), *arguments)
    if name != "rms_norm_backward":
        return call
    return min((functools.partial(call, waves=waves) for waves in (1, 2, 4)), key=microseconds)


def compare_ops() -> None:
    speeds = []
    print("| Op | Shape | Type | Warpweft (µs) | Triton (µs) | Speed |\n|---|---|---|--:|--:|--:|")
    for dtype, label, tolerance in [(torch.float32, "f32", 1e-3), (torch.bfloat16, "bf16", 2e-2)]:
        for name, shape, arguments in cases(dtype):
            ours: Callable[[], Any] = functools.partial(getattr(ml_ops, name), *arguments)
            calls = [ours, theirs(name, arguments)]
            torch.testing.assert_close(calls[0](), calls[1](), atol=tolerance, rtol=tolerance)
            rounds = [[microseconds(call) for call in calls] for _ in range(ROUNDS)]
            own, other = map(statistics.median, zip(*rounds, strict=True))
            speeds.append(other / own)
            size = " × ".join(map(str, shape))  # noqa: RUF001
            print(
                f"| `{name}` | {size} | `{label}` | {own:.0f} | {other:.0f} | {other / own:.2f} |"
            )
    print(f"\ngeometric mean {statistics.geometric_mean(speeds):.2f}, slowest {min(speeds):.2f}")


def compare_calls() -> None:
    """Times the host's side of a call whose kernel takes almost no time."""
    x, weight = torch.randn(4, 256, device="cuda"), torch.randn(256, device="cuda")

    def per_call(function: Callable[..., Any]) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(500):
            function(x, weight)
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / 500 * 1e6

    functions: list[Callable[..., Any]] = [ml_ops.rms_norm, baselines.small_rms_norm, torch.mul]
    rounds = [[per_call(function) for function in functions] for _ in range(101)]
    own, other, built_in = map(statistics.median, zip(*rounds, strict=True))
    print(f"a small call takes {own:.1f} µs, and Triton's {other:.1f} µs: {own / other:.2f} times")
    print(f"PyTorch's own product, which also allocates and launches, takes {built_in:.1f} µs")


if __name__ == "__main__":
    print(torch.cuda.get_device_name())
    compare_calls()
    compare_ops()
    ml_ops.synchronize()

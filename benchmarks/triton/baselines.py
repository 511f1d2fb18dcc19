"""The ops of `examples/pytorch` in Triton. Each kernel is tuned for its shape and element type."""

import torch
import triton
import triton.language as tl
from torch import Tensor

WARPS = [triton.Config({}, num_warps=warps) for warps in (4, 8, 16, 32)]


def blocks(*sizes: int) -> list[triton.Config]:
    return [
        triton.Config({"BLOCK": size}, num_warps=warps) for size in sizes for warps in (4, 8, 16)
    ]


@triton.autotune(WARPS, key=["width"])
@triton.jit
def normalise(
    x: tl.tensor, weight: tl.tensor, y: tl.tensor, width: int, eps: float, BLOCK: tl.constexpr
) -> None:
    columns = tl.arange(0, BLOCK)
    inside, at = columns < width, tl.program_id(0) * width + columns
    row = tl.load(x + at, inside, other=0.0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(row * row) / width + eps)
    tl.store(y + at, row * scale * tl.load(weight + columns, inside).to(tl.float32), inside)


def rms_norm(x: Tensor, weight: Tensor, eps: float = 1e-6) -> Tensor:
    (height, width), y = x.shape, torch.empty_like(x)
    normalise[(height,)](x, weight, y, width, eps, BLOCK=triton.next_power_of_2(width))
    return y


def small_rms_norm(x: Tensor, weight: Tensor, eps: float = 1e-6) -> Tensor:
    """Skips the tuner, whose look-up would add to the time of a call."""
    (height, width), y = x.shape, torch.empty_like(x)
    normalise.fn[(height,)](x, weight, y, width, eps, BLOCK=256)
    return y


@triton.autotune(WARPS, key=["width", "programs"])
@triton.jit
def normalise_backward(
    grad: tl.tensor,
    x: tl.tensor,
    weight: tl.tensor,
    x_grad: tl.tensor,
    shares: tl.tensor,
    height: int,
    width: int,
    programs: int,
    eps: float,
    BLOCK: tl.constexpr,
) -> None:
    columns = tl.arange(0, BLOCK)
    inside = columns < width
    weights = tl.load(weight + columns, inside, other=0.0).to(tl.float32)
    share = tl.zeros([BLOCK], tl.float32)
    for index in range(tl.program_id(0), height, programs):
        at = index * width + columns
        row = tl.load(x + at, inside, other=0.0).to(tl.float32)
        upstream = tl.load(grad + at, inside, other=0.0).to(tl.float32)
        scale = tl.rsqrt(tl.sum(row * row) / width + eps)
        pull = tl.sum(upstream * weights * row) / width * scale * scale
        tl.store(x_grad + at, (upstream * weights - row * pull) * scale, inside)
        share += upstream * row * scale
    tl.store(shares + tl.program_id(0) * width + columns, share, inside)


@triton.jit
def add_shares(shares: tl.tensor, total: tl.tensor, height: int, width: int) -> None:
    columns = tl.program_id(0) * 32 + tl.arange(0, 32)
    sums = tl.zeros([128, 32], tl.float32)
    for first in range(0, height, 128):
        rows = first + tl.arange(0, 128)[:, None]
        inside = (rows < height) & (columns < width)[None, :]
        sums += tl.load(shares + rows * width + columns[None, :], inside, other=0.0)
    tl.store(total + columns, tl.sum(sums, 0), columns < width)


def rms_norm_backward(
    grad: Tensor, x: Tensor, weight: Tensor, eps: float = 1e-6, waves: int = 2
) -> tuple[Tensor, Tensor]:
    """`waves` is the number of programs for each multiprocessor. The benchmark keeps the best."""
    height, width = x.shape
    programs = waves * torch.cuda.get_device_properties(x.device).multi_processor_count
    x_grad, weight_grad = torch.empty_like(x), torch.empty_like(weight)
    shares = x.new_empty((programs, width), dtype=torch.float32)
    block = triton.next_power_of_2(width)
    normalise_backward[(programs,)](
        grad, x, weight, x_grad, shares, height, width, programs, eps, BLOCK=block
    )
    add_shares[(triton.cdiv(width, 32),)](shares, weight_grad, programs, width)
    return x_grad, weight_grad


@triton.autotune(blocks(1024, 4096), key=["size"])
@triton.jit
def gate_elements(
    gate: tl.tensor, up: tl.tensor, y: tl.tensor, size: int, BLOCK: tl.constexpr
) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    gates = tl.load(gate + at, at < size).to(tl.float32)
    ups = tl.load(up + at, at < size).to(tl.float32)
    tl.store(y + at, gates * tl.sigmoid(gates) * ups, at < size)


def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    y, size = torch.empty_like(gate), gate.numel()
    gate_elements[lambda options: (triton.cdiv(size, options["BLOCK"]),)](gate, up, y, size)
    return y


@triton.autotune(blocks(1024, 4096), key=["size"])
@triton.jit
def gate_backward(
    grad: tl.tensor,
    gate: tl.tensor,
    up: tl.tensor,
    gate_grad: tl.tensor,
    up_grad: tl.tensor,
    size: int,
    BLOCK: tl.constexpr,
) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    upstream = tl.load(grad + at, at < size).to(tl.float32)
    gates = tl.load(gate + at, at < size).to(tl.float32)
    ups = tl.load(up + at, at < size).to(tl.float32)
    opening = tl.sigmoid(gates)
    tl.store(gate_grad + at, upstream * ups * opening * (1 + gates * (1 - opening)), at < size)
    tl.store(up_grad + at, upstream * gates * opening, at < size)


def swiglu_backward(grad: Tensor, gate: Tensor, up: Tensor) -> tuple[Tensor, Tensor]:
    gate_grad, up_grad, size = torch.empty_like(gate), torch.empty_like(up), gate.numel()
    gate_backward[lambda options: (triton.cdiv(size, options["BLOCK"]),)](
        grad, gate, up, gate_grad, up_grad, size
    )
    return gate_grad, up_grad


@triton.autotune(blocks(2048, 8192), key=["width"])
@triton.jit
def score(
    logits: tl.tensor,
    targets: tl.tensor,
    losses: tl.tensor,
    log_sums: tl.tensor,
    width: int,
    BLOCK: tl.constexpr,
) -> None:
    index = tl.program_id(0)
    row = logits + index.to(tl.int64) * width
    greatest, total = -float("inf"), 0.0
    for first in range(0, width, BLOCK):
        columns = first + tl.arange(0, BLOCK)
        part = tl.load(row + columns, columns < width, other=-float("inf")).to(tl.float32)
        raised = tl.maximum(greatest, tl.max(part))
        total = total * tl.exp(greatest - raised) + tl.sum(tl.exp(part - raised))
        greatest = raised
    log_sum = greatest + tl.log(total)
    tl.store(log_sums + index, log_sum)
    tl.store(losses + index, log_sum - tl.load(row + tl.load(targets + index)).to(tl.float32))


def cross_entropy(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    height, width = logits.shape
    losses, log_sums = (logits.new_empty(height, dtype=torch.float32) for _ in range(2))
    score[(height,)](logits, targets, losses, log_sums, width)
    return losses, log_sums


@triton.autotune(blocks(2048, 8192), key=["width"])
@triton.jit
def score_backward(
    grad: tl.tensor,
    logits: tl.tensor,
    targets: tl.tensor,
    log_sums: tl.tensor,
    logits_grad: tl.tensor,
    width: int,
    BLOCK: tl.constexpr,
) -> None:
    index = tl.program_id(1)
    columns = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    at = index.to(tl.int64) * width + columns
    part = tl.load(logits + at, columns < width).to(tl.float32)
    hits = (columns == tl.load(targets + index)).to(tl.float32)
    softmax = tl.exp(part - tl.load(log_sums + index))
    tl.store(logits_grad + at, tl.load(grad + index) * (softmax - hits), columns < width)


def cross_entropy_backward(
    grad: Tensor, logits: Tensor, targets: Tensor, log_sums: Tensor
) -> Tensor:
    (height, width), logits_grad = logits.shape, torch.empty_like(logits)
    score_backward[lambda options: (triton.cdiv(width, options["BLOCK"]), height)](
        grad, logits, targets, log_sums, logits_grad, width
    )
    return logits_grad

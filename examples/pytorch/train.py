"""Trains a small language model through the Rust ops, beside a copy that uses PyTorch's own.

cargo warpweft wheel --release -p ml-ops --out-dir dist
pip install dist/ml_ops-*.whl
python examples/pytorch/train.py [--compile]
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass

import ml_ops
import torch
from torch import Tensor, nn

rms_norm_backward = ml_ops.torch_op(
    ml_ops.rms_norm_backward, lambda x, weight: (x.shape, weight.shape)
)
rms_norm = ml_ops.torch_op(
    ml_ops.rms_norm,
    lambda x: x.shape,
    lambda grad, x, weight, eps: rms_norm_backward(grad, x, weight, eps),
)

swiglu_backward = ml_ops.torch_op(ml_ops.swiglu_backward, lambda up: (up.shape, up.shape))
swiglu = ml_ops.torch_op(
    ml_ops.swiglu, lambda up: up.shape, lambda grad, gate, up: swiglu_backward(grad, gate, up)
)

cross_entropy_backward = ml_ops.torch_op(ml_ops.cross_entropy_backward, lambda logits: logits.shape)
losses_and_log_sums = ml_ops.torch_op(
    ml_ops.cross_entropy,
    lambda targets: (targets.shape, targets.shape),
    lambda grad, out, logits, targets: cross_entropy_backward(grad[0], logits, targets, out[1]),
)


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """Hides the op's second result, which is only for its backward function."""
    return losses_and_log_sums(logits, targets)[0]


@dataclass(frozen=True)
class Ops:
    rms_norm: Callable[[Tensor, Tensor], Tensor]
    swiglu: Callable[[Tensor, Tensor], Tensor]
    losses: Callable[[Tensor, Tensor], Tensor]


RUST = Ops(rms_norm, swiglu, cross_entropy)
PYTORCH = Ops(
    lambda x, weight: nn.functional.rms_norm(x, weight.shape, weight, 1e-6),
    lambda gate, up: nn.functional.silu(gate) * up,
    lambda logits, targets: nn.functional.cross_entropy(logits, targets, reduction="none"),
)

VOCABULARY, WIDTH, HIDDEN, CONTEXT, BATCH = 53, 64, 100, 2, 64


class Model(nn.Module):
    """Predicts a token from the two before it."""

    def __init__(self, ops: Ops) -> None:
        super().__init__()
        self.ops = ops
        self.embedding = nn.Embedding(VOCABULARY, WIDTH // CONTEXT)
        self.norms = nn.Parameter(torch.ones(2, WIDTH))
        self.gate_and_up = nn.Linear(WIDTH, 2 * HIDDEN)
        self.down = nn.Linear(HIDDEN, WIDTH)
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, tokens: Tensor, targets: Tensor) -> Tensor:
        x = self.embedding(tokens).flatten(1)
        # The two halves are views with gaps between their rows, and are not copied.
        gate, up = self.gate_and_up(self.ops.rms_norm(x, self.norms[0])).chunk(2, dim=1)
        x = x + self.down(self.ops.swiglu(gate, up))
        return self.ops.losses(self.head(self.ops.rms_norm(x, self.norms[1])), targets).mean()


def train(ops: Ops, steps: int, device: str, is_compiled: bool = False) -> Tensor:
    """Returns the loss of each step. The next token is the greater of the two before it."""
    torch.manual_seed(0)
    model = Model(ops).to(device)
    batches = torch.randint(VOCABULARY, (steps, BATCH, CONTEXT)).to(device)
    optimiser = torch.optim.AdamW(model.parameters(), lr=3e-3)
    forward = torch.compile(model, fullgraph=True) if is_compiled else model
    losses = []
    for tokens in batches:
        loss = forward(tokens, tokens.amax(1))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.detach())
    ml_ops.synchronize()
    return torch.stack(losses).cpu()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--compile", action="store_true", help="use `torch.compile`")
    options = parser.parse_args()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    rust = train(RUST, options.steps, device, options.compile)
    pytorch = train(PYTORCH, options.steps, device)
    for step in range(0, options.steps, max(1, options.steps // 10)):
        print(f"step {step:4}: loss {rust[step]:.5f}, and with PyTorch's ops {pytorch[step]:.5f}")
    print(f"on {device}, the losses differ by at most {(rust - pytorch).abs().max():.1e}")
    torch.testing.assert_close(rust, pytorch, atol=1e-3, rtol=1e-3)


if __name__ == "__main__":
    main()

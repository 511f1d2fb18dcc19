"""The ops of `examples/pytorch`, against NumPy in `float64`."""

import subprocess
import sys
from pathlib import Path

import ml_ops
import numpy as np
import pytest

SHAPES = [(0, 8), (3, 0), (1, 1), (5, 53), (3, 520), (2, 8200)]


@pytest.fixture(params=[("float32", 1e-4), ("bfloat16", 2e-2)], ids=lambda pair: pair[0])
def case(request, mutable):
    """Gives a maker of random tensors with their values, and a comparison."""
    (dtype, tolerance), generator = request.param, np.random.default_rng(0)

    def random(*shape):
        # Each row starts after a gap, as a part of a wider tensor's does.
        tensor = mutable.array(generator.normal(size=(*shape[:-1], shape[-1] + 8)), dtype)[..., 8:]
        return tensor, mutable.host(tensor).astype(np.float64)

    def compare(tensors, expected):
        for tensor, values in zip(tensors, expected, strict=True):
            found = mutable.host(tensor).astype(np.float64)
            np.testing.assert_allclose(found, values, rtol=tolerance, atol=tolerance)

    return random, compare


@pytest.mark.parametrize("shape", SHAPES)
def test_rms_norm(case, shape):
    random, compare = case
    tensors, (grad, x, weight) = zip(random(*shape), random(*shape), random(shape[1]), strict=True)
    width = max(1, shape[1])
    scale = ((x * x).sum(1, keepdims=True) / width + 1e-3) ** -0.5
    compare([ml_ops.rms_norm(*tensors[1:], 1e-3)], [x * scale * weight])
    pull = (grad * weight * x).sum(1, keepdims=True) / width * scale**2
    expected = [(grad * weight - x * pull) * scale, (grad * x * scale).sum(0)]
    compare(ml_ops.rms_norm_backward(*tensors, 1e-3), expected)


@pytest.mark.parametrize("shape", SHAPES[:-1])
def test_swiglu(case, shape):
    random, compare = case
    tensors, (grad, gate, up) = zip(*(random(*shape) for _ in range(3)), strict=True)
    sigmoid = 1 / (1 + np.exp(-gate))
    compare([ml_ops.swiglu(*tensors[1:])], [gate * sigmoid * up])
    expected = [grad * up * sigmoid * (1 + gate * (1 - sigmoid)), grad * gate * sigmoid]
    compare(ml_ops.swiglu_backward(*tensors), expected)


@pytest.mark.parametrize("shape", SHAPES[2:])
def test_cross_entropy(case, mutable, shape):
    random, compare = case
    (tensor, logits), rows = random(*shape), np.arange(shape[0])
    targets, grad = (rows * 31 + 7) % shape[1], rows + 0.5
    log_sums = np.log(np.exp(logits).sum(1))
    results = ml_ops.cross_entropy(tensor, mutable.array(targets, "int64"))
    compare(results, [log_sums - logits[rows, targets], log_sums])
    softmax = np.exp(logits - log_sums[:, None])
    softmax[rows, targets] -= 1
    arguments = mutable.array(grad), tensor, mutable.array(targets, "int64"), results[1]
    compare([ml_ops.cross_entropy_backward(*arguments)], [grad[:, None] * softmax])


def test_the_model_trains_as_with_pytorchs_ops():
    torch = pytest.importorskip("torch")
    script = Path(__file__).parents[2] / "examples/pytorch/train.py"
    options = ["--compile"] if torch.cuda.is_available() else ["--steps=3"]
    subprocess.run([sys.executable, script, *options], check=True)

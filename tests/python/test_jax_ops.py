"""Functions under JAX's transformations."""

import numpy as np
import pytest
import test_ops as ops

jax = pytest.importorskip("jax")

GRID = np.arange(48.0).reshape(6, 8)

axpy = ops.jax_op(ops.axpy)
scale = ops.jax_op(ops.scale, lambda x: x.shape, lambda grad, by: scale(grad, by))
pair = ops.jax_op(ops.pair, lambda x: (x.shape, x.shape), lambda grad: grad[0] + 2 * grad[1])
filled = ops.jax_op(ops.filled, lambda len: (len,))
take = ops.jax_op(ops.take, lambda indices: indices.shape)
total = ops.jax_op(ops.total, lambda: ())


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_an_op_runs_under_jit(xla, dtype):
    x = xla.array(GRID, dtype)
    y = jax.jit(lambda x: scale((x + 1).T, by=4) - 4)(x)
    assert y.dtype == x.dtype and np.array_equal(y, 4 * GRID.T)
    assert scale(x[:0]).shape == (0, 8)


def test_a_written_tensor_comes_back_as_a_result(xla):
    x, y = xla.array(GRID), xla.array(GRID)
    assert np.array_equal(jax.jit(lambda x, y: axpy(2, x, y))(x, y), 3 * GRID)
    assert np.array_equal(axpy(1, x, y), 2 * GRID)
    assert np.array_equal(jax.jit(lambda x: axpy(1, x, x))(x), 2 * GRID)
    assert np.array_equal(y, GRID)
    assert ops.jax_op(ops.shift)(xla.array([1, 2]), 2**63).tolist() == [2, 3]


def test_results_can_be_made_in_any_order(xla):
    first, second = jax.jit(pair)(xla.array(GRID))
    assert np.array_equal(first, GRID) and np.array_equal(second, 2 * GRID)


def test_plain_values_and_iterators(xla):
    like = xla.array([1, 2, 3])
    assert jax.jit(lambda like: filled(like, 2))(like).tolist() == [6, 6]
    assert filled(like, 1, [], "ab", 0.5).tolist() == [5.5]
    assert jax.jit(jax.vmap(total))(xla.array(GRID)).tolist() == GRID.sum(1).tolist()


def test_gradients(xla):
    def loss(x):
        first, second = pair(scale(jax.numpy.sin(x), 3))
        return (first * 3 + second).sum()

    gradient = jax.jit(jax.grad(loss))(xla.array(GRID))
    np.testing.assert_allclose(gradient, 15 * np.cos(GRID), atol=1e-4)
    square = lambda x: (scale(x * x)).sum()
    second = jax.grad(lambda x: jax.grad(square)(x).sum())(xla.array(GRID))
    assert np.array_equal(second, np.full_like(GRID, 4))


def test_bad_arguments_are_named(xla):
    x = xla.array(GRID)
    with pytest.raises(TypeError, match="`by` must be static"):
        jax.jit(scale)(x, 3.0)
    with pytest.raises(TypeError, match="`x` must hold float32 or float16 or bfloat16, not int32"):
        scale(x.astype("int32"))
    with pytest.raises(ValueError, match="`x` must have 2 dimensions"):
        scale(x[0])
    with pytest.raises(ValueError, match="`x` cannot be used: JAX is tracing it"):
        jax.jit(ops.scale)(x)
    with pytest.raises(
        Exception, match=r"has the shape \[6, 8\], and the op's `shape` gave \[8, 6\]"
    ):
        ops.jax_op(ops.scale, lambda x: x.T.shape)(x).block_until_ready()


def test_a_panic_has_its_line(xla):
    table = xla.array([1, 2])
    with pytest.raises(Exception, match=r"lib\.rs:\d+.*index out of bounds"):
        take(table, xla.array([2], "int32")).block_until_ready()
        ops.synchronize()
    assert take(table, xla.array([1], "int32")).tolist() == [2]

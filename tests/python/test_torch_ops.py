"""Functions as `torch.library` ops."""

import numpy as np
import pytest
import test_ops as ops

torch = pytest.importorskip("torch")

GRID = np.arange(48.0).reshape(6, 8)

axpy = ops.torch_op(ops.axpy)
scale = ops.torch_op(ops.scale, lambda x: x.shape, lambda grad, by: scale(grad, by))
pair = ops.torch_op(ops.pair, lambda x: (x.shape, x.shape), lambda grad: grad[0] + 2 * grad[1])
filled = ops.torch_op(ops.filled, lambda len: (len,))
shift = ops.torch_op(ops.shift)
total = ops.torch_op(ops.total, lambda: ())


def test_ops_pass_opcheck(pytorch):
    x = pytorch.array(GRID).requires_grad_()
    torch.library.opcheck(scale, (x,))
    torch.library.opcheck(scale, (x.bfloat16().T, 3.0))
    torch.library.opcheck(pair, (x,))
    torch.library.opcheck(axpy, (2.0, pytorch.array(GRID), pytorch.array(GRID)))
    torch.library.opcheck(filled, (pytorch.array([1]), 3, [4, 5]))
    torch.library.opcheck(shift, (pytorch.array([1, 2]), 0))
    torch.library.opcheck(total, (pytorch.array([1, 2]),))


@pytest.mark.parametrize("mode", ["eager", "default", "reduce-overhead"])
def test_gradients_and_writes_survive_compiling(pytorch, mode):
    def model(x):
        first, second = pair(scale(x.sin(), 3.0))
        offset = torch.ones_like(x)
        axpy(4.0, torch.full_like(x, 0.5), offset)
        return (first * offset + second).sum()

    if mode != "eager":
        backend = "inductor" if pytorch.is_gpu else "aot_eager"
        options = {"mode": mode} if pytorch.is_gpu else {}
        torch.compiler.reset()
        model = torch.compile(model, fullgraph=True, backend=backend, **options)
    for rows in [6, 6, 6, 4]:
        x = pytorch.array(GRID[:rows]).requires_grad_()
        loss = model(x)
        loss.backward()
        torch.testing.assert_close(loss, 15 * x.sin().sum(), atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(x.grad, 15 * x.cos())


def test_a_direct_call_never_loses_a_gradient(pytorch):
    x = torch.nn.Parameter(pytorch.array(GRID))
    with pytest.raises(ValueError, match="`x` cannot be used: it requires a gradient"):
        ops.scale(x)
    saved = pytorch.array(GRID)
    product = (x * saved).sum()
    with torch.no_grad():
        ops.axpy(1, x, saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()
    with torch.inference_mode():
        y = torch.zeros_like(x)
        ops.axpy(1, x, y)
    assert torch.equal(x, y)


def test_an_op_never_loses_a_gradient():
    x = torch.ones(2, 2, requires_grad=True)
    with pytest.raises(ValueError, match="`x` requires a gradient"):
        axpy(1.0, x, torch.ones(2, 2))
    with pytest.raises(RuntimeError, match="registered without `backward`"):
        total(x[0]).backward()


def test_an_op_can_be_replaced_and_its_shape_is_checked():
    x = torch.ones(2, 3)
    with pytest.raises(
        ValueError, match=r"shapes \[\[2, 3\]\], and the op's `shape` gave \[\[3, 2"
    ):
        ops.torch_op(ops.detour, lambda x: x.T.shape)(x)
    assert torch.equal(ops.torch_op(ops.detour, lambda x: x.shape)(x), x)


@pytest.mark.filterwarnings("ignore:`torch.jit")
def test_modes_that_would_miss_a_call_refuse_it():
    x = torch.ones(2, 2)
    for function in [ops.scale, scale]:
        with pytest.raises(ValueError, match="forward-mode differentiation"):
            torch.func.jvp(function, (x,), (x,))
    with pytest.raises(ValueError, match="would miss this call"):
        torch.jit.trace(ops.scale, x)
    assert torch.equal(torch.jit.trace(lambda x: scale(x), x)(3 * x), 6 * x)


def test_tensors_without_plain_memory_are_refused():
    lazy = torch.ones(2, 2, dtype=torch.complex64).conj().imag
    with torch._subclasses.FakeTensorMode():
        fake = torch.ones(2, 2)
    zeros = torch._efficientzerotensor(4, 3)[1:]
    for x in [lazy, fake, zeros, torch.ones(2, 2, device="meta"), torch.eye(2).to_sparse()]:
        with pytest.raises(ValueError, match="`x` cannot be used"):
            ops.scale(x)


def test_a_wrong_registration_says_why():
    cases = {
        "needs `shape`": lambda: ops.torch_op(ops.detour),
        "returns only tensors": lambda: ops.torch_op(ops.sum),
        "takes `y`, and its parameters must be named among: x": lambda: ops.torch_op(
            ops.detour, lambda y: y
        ),
        "not one of this module's": lambda: ops.torch_op(print),
    }
    for message, register in cases.items():
        with pytest.raises(TypeError, match=message):
            register()

"""Direct calls, with the tensors of each framework."""

import gc
import inspect
import pickle
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import test_ops as ops
from numpy.lib.stride_tricks import as_strided

GRID = np.arange(48.0).reshape(6, 8)


def floats(*shape):
    return np.ones(shape, np.float32)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_a_result_is_a_tensor_of_the_callers_framework(xp, dtype):
    x = xp.array(GRID, dtype)
    y = ops.scale(x, by=3)
    assert (type(y), y.dtype, y.device) == (type(x), x.dtype, x.device)
    assert np.array_equal(xp.host(y), 3 * GRID)


@pytest.mark.parametrize("dtype", ["uint8", "bool", "complex64"])
def test_other_element_types_cross(xp, dtype):
    values = GRID.reshape(2, 3, 8).astype(dtype)
    for part in [values, values[1, 2]]:
        assert np.array_equal(xp.host(ops.copy(xp.array(part, dtype))), part)


def test_an_argument_with_strides_is_written_in_place(mutable):
    x, y = mutable.array(GRID), mutable.array(np.zeros((8, 9)))
    ops.axpy(2, x[1:5, ::2].T, y[::2, 3:7])
    expected = np.zeros((8, 9))
    expected[::2, 3:7] = 2 * GRID[1:5, ::2].T
    assert np.array_equal(mutable.host(y), expected)


def test_negative_and_zero_strides_are_read(mutable):
    x = mutable.array(GRID)
    repeated = mutable.module.broadcast_to(x[2], (3, 8))
    assert np.array_equal(mutable.host(ops.scale(repeated)), 2 * np.tile(GRID[2], (3, 1)))
    if mutable.name != "torch":
        assert np.array_equal(mutable.host(ops.scale(x[::-1, ::-3])), 2 * GRID[::-1, ::-3])


def test_iterators_follow_strides(mutable):
    values = GRID.reshape(2, 3, 8)
    x = mutable.array(values, "float64")[:, 1:, ::3].swapaxes(0, 2)
    assert np.array_equal(mutable.host(ops.copy(x)), values[:, 1:, ::3].swapaxes(0, 2))
    column, mask = mutable.array(GRID)[:, 3], mutable.array([1, 0, 1, 0, 0, 1], "bool")
    assert ops.sum(column) == GRID[:, 3].sum()
    assert ops.sum(column, mask) == GRID[[0, 2, 5], 3].sum()


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (1, 1)])
def test_empty_and_tiny_shapes(xp, shape):
    y = ops.scale(xp.array(np.ones(shape)))
    assert np.array_equal(xp.host(y), np.full(shape, 2))
    assert xp.host(ops.total(xp.array(np.ones(shape[0])))) == shape[0]


def test_interleaved_arguments_do_not_overlap(mutable):
    both = mutable.array(GRID)
    ops.axpy(1, both[:, ::2], both[:, 1::2])
    ops.axpy(1, both[:, :4], both[:, 4:])
    expected = GRID.copy()
    expected[:, 1::2] += expected[:, ::2]
    expected[:, 4:] += expected[:, :4]
    assert np.array_equal(mutable.host(both), expected)


def test_a_kernel_takes_an_optional_tensor(mutable):
    y = mutable.array([1, 2])
    ops.shift(y, 2**63)
    ops.shift(y, 0, mutable.array([10, 20]))
    assert mutable.host(y).tolist() == [12, 23]


def test_several_results_and_other_streams(xp):
    x = xp.array(GRID)
    first, second = ops.pair(x)
    assert np.array_equal(xp.host(first), GRID) and np.array_equal(xp.host(second), 2 * GRID)
    assert np.array_equal(xp.host(ops.detour(x, is_forked=True)), GRID)


def test_bad_tensors_are_refused_by_name(mutable):
    x, y = mutable.array(GRID), mutable.array(GRID)
    repeated = mutable.module.broadcast_to(y[0], (6, 8))
    cases = [
        (
            TypeError,
            "`x` must hold float32 or float16 or bfloat16, not int32",
            mutable.array(GRID, "int32"),
            y,
        ),
        (TypeError, "`y` must hold float32, not float16", x, mutable.array(GRID, "float16")),
        (TypeError, "`x` must be a tensor, not list", [[1.0]], y),
        (TypeError, "`y` must be a tensor, not None", x, None),
        (ValueError, r"`x` must have 2 dimensions, and has the shape \[8\]", x[0], y),
        (ValueError, r"`x` has the shape \[5, 8\], not \[6, 8\]", x[1:], y),
        (ValueError, "`y` is written, and overlaps `x`", y, y),
        (ValueError, "`y` is written, and overlaps `x`", y[1:], y[:-1]),
        (ValueError, "`y` is written, and (overlaps itself|is read-only)", x, repeated),
    ]
    for error, message, *arguments in cases:
        with pytest.raises(error, match=rf"axpy\(\): {message}"):
            ops.axpy(1, *arguments)
    with pytest.raises(ValueError, match="`indices` must be contiguous"):
        ops.take(x[0], mutable.array([0, 1, 2], "int32")[::2])
    assert np.array_equal(mutable.host(y), GRID)


def test_arrays_that_only_numpy_can_make():
    x, frozen = floats(2, 2), floats(2, 2)
    frozen.flags.writeable = False
    assert ops.scale(frozen).sum() == 8
    cases = {
        "is written, and is read-only": frozen,
        "is written, and overlaps itself": as_strided(floats(3), (2, 2), (4, 4)),
        "must be aligned|cannot be used": np.zeros(17, np.uint8)[1:].view(np.float32).reshape(2, 2),
        "cannot be used": x.astype(">f4"),
        "mask": np.ma.array(floats(2, 2)),
    }
    for message, y in cases.items():
        with pytest.raises(ValueError, match=f"`y`.*({message})"):
            ops.axpy(1, x, y)


def test_any_object_with_dlpack_is_a_tensor():
    class Old:
        def __init__(self, array):
            self.array = array

        def __dlpack__(self, stream=None):
            return self.array.__dlpack__()

        def __dlpack_device__(self):
            return self.array.__dlpack_device__()

    y = floats(2, 2)
    ops.axpy(2, Old(floats(2, 2)), Old(y))
    assert y.sum() == 12
    with pytest.raises(TypeError, match="lacks the array API"):
        ops.scale(Old(y))


def test_jax_arrays_are_never_written(xla):
    x = xla.array(GRID)
    with pytest.raises(ValueError, match=r"`y` cannot be used.*read-only"):
        ops.axpy(1, xla.array(GRID), x)


def test_tensors_must_share_a_device(gpu):
    with pytest.raises(ValueError, match="`y` is on the CPU, and `x` is on cuda:0"):
        ops.axpy(1, gpu.array(GRID), floats(6, 8))


def test_plain_values():
    assert ops.echo(np.True_, (np.int8(1), 2**64 - 1), "a") == (True, [1, 2**64 - 1], "a")
    assert ops.echo(text="", size=[0, 0], flag=False) == (False, [0, 0], None)
    assert ops.filled(None, 2).tolist() == [3, 3]
    assert ops.filled(floats(10), 1, [], "", lambda_=np.float32(0.5)).tolist() == [10.5]
    cases = [
        (TypeError, "`flag` must be a bool, not int", 1, [0, 0], ""),
        (TypeError, "`size` must be an int, not float", True, [0, 0.5], ""),
        (TypeError, "`size` must be a list or a tuple, not ndarray", True, np.zeros(2, int), ""),
        (TypeError, "`text` must be a str, not bytes", True, [0, 0], b""),
        (ValueError, "`size` must be from 0 to 18446744073709551615, not -1", True, [0, -1], ""),
        (ValueError, "`size` must have 2 items, not 1", True, [0], ""),
    ]
    for error, message, *arguments in cases:
        with pytest.raises(error, match=message):
            ops.echo(*arguments)
    with pytest.raises(TypeError, match="`by` must be a float, not complex64"):
        ops.scale(floats(1, 1), np.complex64(1j))


def test_functions_are_ordinary_python_functions():
    assert str(inspect.signature(ops.scale)) == "(x, by=2.0)"
    assert inspect.signature(ops.filled).parameters["text"].default == 'é"\n'
    assert ops.__doc__ == "Functions for tests."
    assert ops.axpy.__doc__.startswith("Adds `a * x` to `y`.\n\nx: float32 or float16 or bfloat16")
    assert pickle.loads(pickle.dumps(ops.axpy)) is ops.axpy
    with pytest.raises(TypeError, match="missing 1 required positional argument: 'y'"):
        ops.axpy(1, floats(1, 1))


@pytest.mark.parametrize("take", [ops.take, ops.take_aside])
def test_a_kernels_panic_is_an_exception_with_its_line(xp, take):
    table = xp.array([1, 2, 3])
    with pytest.raises(ops.KernelPanic, match="index out of bounds") as caught:
        take(table, xp.array([0, 3], "int32"))
        assert xp.is_gpu, "the CPU raises it at once"
        ops.synchronize()
    panic = pickle.loads(pickle.dumps(caught.value))
    source = Path(__file__).with_name("src").joinpath("lib.rs").read_text().splitlines()
    assert "The tests look for this line" in source[panic.line - 1]
    assert f"{panic.file}:{panic.line}" in str(panic) and panic.kernel.endswith("look_up")
    assert xp.host(take(table, xp.array([2, 0], "int32"))).tolist() == [3, 1]
    ops.synchronize()


def test_the_hosts_errors_are_exceptions(mutable):
    x = mutable.array([1, 2])
    cases = {
        "ensure": (ValueError, "`x` has 2 elements"),
        "panic": (RuntimeError, r"panicked at .*lib.rs:\d+:\d+: on the host"),
        "parse": (RuntimeError, "invalid digit"),
        "huge": (ValueError, "too large"),
        "graph": (RuntimeError, "a graph cannot use `x`"),
        "argument": (RuntimeError, "can return only a tensor from `caller.empty`"),
    }
    for how, (error, message) in cases.items():
        with pytest.raises(error, match=rf"fail\(\): .*{message}"):
            ops.fail(how, x)
    ops.fail("keep", x)
    with pytest.raises(ValueError, match="belongs to another library"):
        ops.fail("kept", x)


def test_a_wait_releases_the_interpreter(mutable):
    x, ticks, done = mutable.array([1]), [], threading.Event()
    ops.stall(x, 0, waits=True)

    def tick():
        while not done.wait(0.001):
            ticks.append(None)

    thread = threading.Thread(target=tick)
    thread.start()
    waits = [lambda: ops.stall(x, 500, waits=True), lambda: (ops.stall(x, 500), ops.synchronize())]
    counts = []
    for wait in waits:
        ticks.clear()
        wait()
        counts.append(len(ticks))
    done.set()
    thread.join()
    assert min(counts) > 5


def test_threads_keep_their_results_and_their_panics():
    def work(number):
        table = np.full(4, number, np.float32)
        for _ in range(20):
            assert ops.take(table, np.array([0], np.int32))[0] == number
            if number % 2:
                with pytest.raises(ops.KernelPanic):
                    ops.take(table, np.array([4], np.int32))

    with ThreadPoolExecutor(24) as pool:
        list(pool.map(work, range(24)))


def test_a_call_keeps_no_reference():
    x = floats(2, 2)
    references = [weakref.ref(x), weakref.ref(ops.scale(x))]
    with pytest.raises(ValueError):
        ops.axpy(1, x, x)
    del x
    gc.collect()
    assert [reference() for reference in references] == [None, None]

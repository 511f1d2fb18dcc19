"""Streams and graphs, which need a GPU."""

import contextlib
import gc
import subprocess
import sys

import numpy as np
import pytest
import test_ops as ops

GRID = np.arange(48.0).reshape(6, 8)


@contextlib.contextmanager
def new_stream(gpu):
    """Makes a new stream current, and yields a function that says whether it is idle."""
    cuda = gpu.module.cuda
    stream = cuda.Stream() if gpu.name == "torch" else cuda.Stream(non_blocking=True)
    wait(gpu)
    with cuda.stream(stream) if gpu.name == "torch" else stream:
        yield stream.query if gpu.name == "torch" else lambda: stream.done
    stream.synchronize()


def wait(gpu):
    cuda = gpu.module.cuda
    cuda.synchronize() if gpu.name == "torch" else cuda.Device().synchronize()


def capture(gpu, record):
    """Returns a function that launches the graph of `record`, and what `record` returned."""
    wait(gpu)
    if gpu.name == "torch":
        graph = gpu.module.cuda.CUDAGraph()
        with gpu.module.cuda.graph(graph):
            recorded = record()
        return graph.replay, recorded
    with gpu.module.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        try:
            recorded = record()
        finally:
            graph = stream.end_capture()
    return graph.launch, recorded


def test_work_goes_on_the_current_stream_and_the_host_goes_on(gpu):
    x, y = gpu.array(GRID), gpu.array(np.zeros((6, 8)))
    flags = gpu.array([1, 2], "uint8")

    def work(milliseconds):
        ops.stall(x[0], milliseconds)
        x.__iadd__(1)
        for _ in range(100):
            ops.axpy(1, x, y)
        ops.copy(flags)
        return ops.total(ops.detour(y)[0]) * 2

    with new_stream(gpu) as is_idle:
        work(0)
        wait(gpu)
        total = work(1000)
        assert not is_idle()
    assert gpu.host(total) == 2 * (200 * GRID[0] + 300).sum()


def test_streams_can_be_destroyed_with_work_in_flight(gpu):
    x, results = gpu.array(GRID), []
    wait(gpu)
    for _ in range(100):
        stream = gpu.module.cuda.Stream()
        with gpu.module.cuda.stream(stream) if gpu.name == "torch" else stream:
            results.append(ops.detour(x))
    del stream
    ops.synchronize()
    assert all(np.array_equal(gpu.host(result), GRID) for result in results)


def test_the_next_call_raises_a_panic(gpu):
    table, good = gpu.array([1, 2]), gpu.array([1], "int32")
    with new_stream(gpu):
        ops.take(table, gpu.array([2], "int32"))
    with pytest.raises(ops.KernelPanic, match="an earlier one has failed"):
        ops.take(table, good)
    assert gpu.host(ops.take(table, good) + 1).tolist() == [3]


def test_a_panic_that_no_call_has_raised_is_printed_at_exit(gpu):
    options = ", device='cuda'" * (gpu.name == "torch")
    lines = [
        f"import test_ops as ops, {gpu.name} as xp",
        f"table = xp.ones(1, dtype=xp.float32{options})",
        f"indices = xp.ones(1, dtype=xp.int32{options})",
        "ops.take(table, 0 * indices), ops.stall(table, 0), ops.stall(table, 500)",
        "ops.take(table, indices)",
    ]
    ended = subprocess.run([sys.executable, "-c", "\n".join(lines)], capture_output=True, text=True)
    assert ended.returncode == 0 and "index out of bounds" in ended.stderr, ended


def test_a_result_that_the_host_reads_has_the_panic_of_its_input(gpu):
    table = gpu.array([1, 2])
    assert ops.sum_taken(table, gpu.array([1, 1], "int32")) == 4
    with pytest.raises(ops.KernelPanic):
        ops.sum_taken(table, gpu.array([1, 2], "int32"))
    ops.synchronize()


def test_a_graph_repeats_all_that_a_call_did(gpu):
    x = gpu.array(GRID)
    replay, (passed, total) = capture(gpu, lambda: (ops.detour(x), ops.total(x[1])))
    for step in range(1, 4):
        x += 1
        ops.detour(x * 7)
        replay()
        assert np.array_equal(gpu.host(passed), GRID + step)
        assert gpu.host(total) == (GRID[1] + step).sum()


def test_a_graph_can_have_an_iterator(gpu):
    x = gpu.array([1, 2], "float64")
    replay, copied = capture(gpu, lambda: ops.copy(x))
    x += 1
    replay()
    assert gpu.host(copied).tolist() == [2, 3]


def test_a_graph_frees_its_buffers(gpu):
    x = gpu.array(np.ones((1 << 14, 1 << 13)))
    cuda, sizes = gpu.module.cuda, []
    for _ in range(12):
        capture(gpu, lambda: ops.detour(x))
        gc.collect()
        ops.scale(x[:1])
        if gpu.name == "torch":
            cuda.empty_cache()
        else:
            gpu.module.get_default_memory_pool().free_all_blocks()
        sizes.append(cuda.mem_get_info()[0] if gpu.name == "torch" else cuda.Device().mem_info[0])
    assert sizes[3] - sizes[-1] < 4 * x.nbytes


def test_a_panic_in_a_graph_is_raised_once(gpu):
    table, indices = gpu.array([1, 2]), gpu.array([0], "int32")
    replay, taken = capture(gpu, lambda: ops.take(table, indices))
    for report in [ops.synchronize, lambda: (wait(gpu), ops.scale(table[None]))]:
        indices[0] = 2
        replay()
        with pytest.raises(ops.KernelPanic, match="index out of bounds"):
            report()
        indices[0] = 1
        replay()
        report()
        assert gpu.host(taken).tolist() == [2]


def test_a_capture_cannot_wait_for_a_result(gpu):
    x = gpu.array([1, 2])

    def record():
        with pytest.raises(RuntimeError, match="while the caller's stream is capturing"):
            ops.sum(x)
        return ops.total(x)

    replay, total = capture(gpu, record)
    replay()
    assert gpu.host(total) == 3

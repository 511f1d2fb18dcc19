"""Launches the kernel that `cargo warpweft export` wrote from kernels.rs.

Usage: python3 run.py EXPORT_DIR
"""

import json
import sys
from pathlib import Path

import cupy as cp
import numpy as np


def steps_on_host(n: int) -> int:
    steps = 0
    while n > 1:
        n, steps = (3 * n + 1 if n % 2 else n // 2), steps + 1
    return steps


def main(folder: Path) -> None:
    manifest = json.loads((folder / "kernels.json").read_text())
    symbols = {item["name"]: item["symbol"] for item in manifest["kernels"] + manifest["variables"]}
    module = cp.RawModule(path=str(folder / "kernels.ptx"))
    collatz = module.get_function(symbols["collatz"])
    limit = cp.ndarray(1, cp.uint32, module.get_global(symbols["LIMIT"]))

    n = 10_000
    starts = cp.arange(1, n + 1, dtype=cp.uint64)
    steps = cp.zeros(n, dtype=cp.uint32)
    expected = np.array([steps_on_host(start) for start in range(1, n + 1)])

    for most in (1000, 50):
        limit.set(np.array([most], dtype=np.uint32))
        # A slice or an `Out` is two arguments: a pointer and a 64-bit length.
        collatz(((n + 255) // 256,), (256,), (starts, np.uint64(n), steps, np.uint64(n)))
        np.testing.assert_array_equal(steps.get(), np.minimum(expected, most))
        print(f"with LIMIT = {most}, the longest of {n} orbits has {steps.get().max()} steps")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))

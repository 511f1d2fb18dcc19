"""The project that `new --python` makes, several wheels in one process, and their stubs."""

import base64
import hashlib
import subprocess
import sys
from importlib import metadata

import ml_ops
import new_ops
import numpy as np
import pytest
import test_ops


def test_a_new_project_has_saxpy(mutable):
    both = mutable.array([[1, 10], [2, 20]])
    new_ops.saxpy(3, both[:, 0], both[:, 1])
    assert mutable.host(both).tolist() == [[1, 13], [2, 26]]
    with pytest.raises(ValueError, match="`x` has 1 elements, and `y` has 2"):
        new_ops.saxpy(3, both[:1, 0], both[:, 1])


def test_a_panic_stays_in_its_own_wheel(mutable):
    logits, y = mutable.array(np.ones((1, 2))), mutable.array([1, 1])
    with pytest.raises(ml_ops.KernelPanic, match="cross_entropy.rs"):
        ml_ops.cross_entropy(logits, mutable.array([2], "int64"))
        new_ops.saxpy(1, test_ops.scale(logits)[0], y)
        new_ops.synchronize()
        test_ops.synchronize()
        ml_ops.synchronize()
    new_ops.saxpy(1, test_ops.scale(logits)[0], y)
    assert mutable.host(y).tolist() == [5 if mutable.is_gpu else 3] * 2


def test_a_wheel_is_for_the_stable_abi_and_records_its_stubs():
    assert "-abi3-" in metadata.distribution("new_ops").read_text("WHEEL")
    (stubs,) = [file for file in metadata.files("new_ops") if file.suffix == ".pyi"]
    digest = base64.urlsafe_b64encode(hashlib.sha256(stubs.read_binary()).digest())
    assert stubs.hash.value == digest.rstrip(b"=").decode()


def test_the_stubs_find_wrong_calls(tmp_path):
    pytest.importorskip("mypy")
    lines = [
        "import numpy as np, new_ops, test_ops",
        "x = np.ones(3, np.float32)",
        "new_ops.saxpy(2, x, y=x)",
        "size: int = test_ops.scale(x).size + test_ops.echo(True, [1, 2], '')[1][0]",
        "new_ops.saxpy('2', x, x)",
        "new_ops.saxpy(2, [1.0], x)",
        "test_ops.scale(x).missing",
    ]
    (tmp_path / "user.py").write_text("\n".join(lines))
    command = [sys.executable, "-m", "mypy", "--strict", "user.py"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    errors = [line.split(":")[1] for line in said.splitlines() if ": error:" in line]
    assert errors == ["5", "6", "7"], said

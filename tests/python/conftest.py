"""Runs each test that takes `xp` on every framework and device that this machine has."""

import importlib.util
import os
from dataclasses import dataclass

import numpy as np
import pytest

# JAX would otherwise take most of the GPU's memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@dataclass
class Library:
    name: str
    is_gpu: bool

    def __post_init__(self):
        if importlib.util.find_spec(self.name) is None:
            pytest.skip(f"{self.name} is not installed")
        self.module = importlib.import_module(self.name)
        if self.is_gpu and not self.has_gpu():
            pytest.skip("there is no GPU")

    def has_gpu(self):
        if self.name == "jax":
            return self.module.default_backend() == "gpu"
        return self.module.cuda.is_available()

    def array(self, values, dtype="float32"):
        """A tensor with a copy of the values."""
        if dtype == "bfloat16":
            import ml_dtypes

            if self.name == "torch":
                return self.array(values).bfloat16()
            dtype = ml_dtypes.bfloat16
        values = np.array(values, dtype)
        if self.name == "torch":
            return self.module.from_numpy(values).to("cuda" if self.is_gpu else "cpu")
        if self.name == "jax":
            device = self.module.devices("gpu" if self.is_gpu else "cpu")[0]
            return self.module.device_put(values, device)
        return self.module.asarray(values)

    def host(self, tensor):
        if self.name == "torch":
            tensor = tensor.detach().cpu()
            return (tensor.float() if tensor.dtype == self.module.bfloat16 else tensor).numpy()
        return tensor.get() if self.name == "cupy" else np.asarray(tensor)


def libraries(*names):
    def fixture(request):
        name, _, device = request.param.partition("-")
        return Library(name, device == "gpu")

    return pytest.fixture(params=names)(fixture)


MUTABLE = ["numpy", "torch", "torch-gpu", "cupy-gpu"]

xp = libraries(*MUTABLE, "jax", "jax-gpu")
mutable = libraries(*MUTABLE)
gpu = libraries("torch-gpu", "cupy-gpu")
pytorch = libraries("torch", "torch-gpu")
xla = libraries("jax", "jax-gpu")

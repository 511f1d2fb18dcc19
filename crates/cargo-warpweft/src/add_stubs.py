"""Adds type stubs to the wheel that is its argument, beside the extension module."""

import base64
import hashlib
import importlib.util
import sys
import tempfile
import zipfile
from pathlib import Path, PurePosixPath


def stubs(wheel: zipfile.ZipFile, library: PurePosixPath) -> str:
    with tempfile.TemporaryDirectory() as folder:
        wheel.extractall(folder)
        name = library.name.partition(".")[0]
        spec = importlib.util.spec_from_file_location(name, Path(folder, library))
        assert spec is not None and spec.loader is not None
        try:
            module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            return str(module.__warpweft_stubs__())
        except (ImportError, AttributeError) as error:
            is_missing = isinstance(error, AttributeError) or "PyInit" in str(error)
            advice = f"; the library needs `module!({name}: ...)`, with its own name"
            sys.exit(f"error: cannot import `{name}`: {error}{advice * is_missing}")


def record_line(name: str, data: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(data)}\n"


def main(path: Path) -> None:
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit("error: the type stubs need Python 3.10 or later, as `python3` or in PYO3_PYTHON")
    with zipfile.ZipFile(path) as wheel:
        entries = [(entry, wheel.read(entry)) for entry in wheel.infolist()]
        names = wheel.namelist()
        libraries = [PurePosixPath(name) for name in names if name.endswith(".abi3.so")]
        if len(libraries) != 1:
            sys.exit("error: the package must be a `cdylib` that depends on `warpweft-python`")
        (library,) = libraries
        added = {
            str(library.with_suffix("").with_suffix(".pyi")): stubs(wheel, library).encode(),
            f"{library.parts[0]}/py.typed": b"",
        }
    added = {name: data for name, data in added.items() if name not in names}

    with zipfile.ZipFile(path, "w") as wheel:
        for entry, data in entries:
            if entry.filename.endswith(".dist-info/RECORD"):
                for name, text in added.items():
                    info = zipfile.ZipInfo(name, entry.date_time)
                    info.external_attr = entry.external_attr
                    wheel.writestr(info, text, zipfile.ZIP_DEFLATED)
                data = "".join(map(record_line, added, added.values())).encode() + data
            wheel.writestr(entry, data)


main(Path(sys.argv[1]))

"""The disk cache of compiled kernels. A damaged or unreadable file is a miss, never an error."""

import hashlib
import io
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from types import FunctionType
from typing import Any
from uuid import uuid4

import numba
from numba.core import caching, serialize

_KERNELS = "fastgd._kernels"
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_SHARED_PACKAGES = sys.stdlib_module_names | {"numba", "numpy", __name__.partition(".")[0]}


def _read_sources(folder: Traversable) -> Iterator[bytes]:
    for item in sorted(folder.iterdir(), key=str):
        if item.is_dir():
            yield from _read_sources(item)
        elif item.name.endswith(".py"):
            yield item.read_bytes()


@cache
def _digest(package: str) -> str:
    """Return a hash of the sources in a package and its subpackages."""
    return hashlib.sha256(b"".join(_read_sources(resources.files(package)))).hexdigest()


def _checksum(path: Path, payload: bytes) -> bytes:
    """Hash the file's name too, so that a file copied over another kernel's is rejected."""
    return hashlib.sha256(path.name.encode() + payload).digest()


class _SharedTypesOnly(pickle.Pickler):
    """Rejects a user's classes and functions: another program may give their names to others."""

    def reducer_override(self, value: Any) -> Any:
        is_definition = isinstance(value, type | FunctionType)
        if is_definition and value.__module__.partition(".")[0] not in _SHARED_PACKAGES:
            raise pickle.PicklingError(f"{value!r} belongs to this program.")
        return NotImplemented


class KernelCache(caching.FunctionCache):
    """One checksummed file for each signature, named by a hash of all that affects its code.

    Numba's own cache misses edits to inlined helpers in other files, and runs damaged code. It also
    lists a kernel's signatures in one index, which processes that compile at once can corrupt.
    """

    is_in_use = False  # whether this process has loaded or compiled any kernel

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        # A kernel inlines helpers from `_kernels`, and from its own package if that is another.
        own = function.__module__.rpartition(".")[0]
        self._sources = _digest(_KERNELS), None if own.startswith(_KERNELS) else _digest(own)

    def _path(self, signature: Any, codegen: Any) -> Path:
        settings = numba.__version__, numba.config.BOUNDSCHECK, codegen.magic_tuple()
        key = hashlib.sha256(repr((self._sources, settings, signature)).encode())
        return Path(self.cache_path, f"{self._impl.filename_base}.{key.hexdigest()[:20]}.nbc")

    def _load_overload(self, signature: Any, context: Any) -> Any:
        path, KernelCache.is_in_use = self._path(signature, context.codegen()), True
        with suppress(Exception):  # unpickling can raise anything
            stored = path.read_bytes()
            checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
            if checksum == _checksum(path, payload):
                return self._impl.rebuild(context, pickle.loads(payload))
        return None

    def _save_overload(self, signature: Any, result: Any) -> None:
        path = self._path(signature, result.codegen)
        draft = path.with_suffix(f".{uuid4().hex[:16]}")  # renamed once it is complete
        with suppress(Exception):  # at worst, the next process compiles again
            _SharedTypesOnly(io.BytesIO()).dump(signature)
            payload = serialize.dumps(self._impl.reduce(result))
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_bytes(_checksum(path, payload) + payload)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)

"""Reads a file of torch.save without running any of its code.

Such a file is a pickle, which may name any Python function and have it called. PyTorch's own safe reader therefore
refuses a whole file for one object that it does not know. This one imports nothing that the file names: tensors and
dictionaries are rebuilt here, and every other object becomes an `Opaque`.
"""

import io
import pickle
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from trajd.arrays import Floats

# How each type of weight lies in a file. bfloat16 is the upper half of a float32.
_LAYOUTS = {"float64": "<f8", "float32": "<f4", "float16": "<f2", "bfloat16": "<u2"}
_STORAGE_TYPES = {"Double": "float64", "Float": "float32", "Half": "float16", "BFloat16": "bfloat16"}
_OTHER_STORAGE_BYTES = {"Long": 8, "Int": 4, "Short": 2, "ComplexFloat": 8, "ComplexDouble": 16}
_OLD_FORMAT_MAGIC = 0x1950A86A20F9469CFC6C


@dataclass(frozen=True, eq=False)
class StoredTensor:
    """It is read only when it is wanted, since most of a checkpoint is the optimiser's."""

    dtype: str
    shape: tuple[int, ...]
    read: Callable[[], bytes]
    offset: int = 0  # in elements, as are the strides
    strides: tuple[int, ...] | None = None

    @property
    def is_float(self) -> bool:
        return self.dtype in _LAYOUTS

    def to_float32(self) -> Floats:
        """Raises ValueError if the tensor reaches outside its storage."""
        layout = np.dtype(_LAYOUTS[self.dtype])
        strides = self.strides and [each * layout.itemsize for each in self.strides]
        stored: Any = np.ndarray(self.shape, layout, self.read(), self.offset * layout.itemsize, strides)
        if self.dtype == "bfloat16":
            stored = (stored.astype(np.uint32) << 16).view(np.float32)
        with np.errstate(over="ignore"):
            return np.array(stored, np.float32)


class Opaque(dict[Any, Any]):
    """Stands for an object of any class. It keeps the object's items and attributes, so a Namespace can be read."""

    kind = "object"

    def __init__(self, *_: object, **__: object) -> None:
        pass

    def __call__(self, *_: object) -> "Opaque":
        return type(self)()

    def __setstate__(self, state: object) -> None:
        if isinstance(state, dict):
            self.update(state)

    def append(self, _: object) -> None:
        pass

    extend = add = append

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)

    def __repr__(self) -> str:
        return f"a {self.kind}"


def opaque_class(kind: str) -> type[Opaque]:
    return type("Opaque", (Opaque,), {"kind": kind})


class _Ordered(dict[Any, Any]):
    def __setstate__(self, _: object) -> None:
        """A state dict has the attribute _metadata, which is of no use here."""


def _tensor(storage: StoredTensor, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], *_: object) -> object:
    return StoredTensor(storage.dtype, tuple(map(int, shape)), storage.read, int(offset), tuple(map(int, strides)))


_REBUILDERS: dict[str, Callable[..., object]] = {
    "collections.OrderedDict": _Ordered,
    "torch._utils._rebuild_tensor": _tensor,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    "torch._utils._rebuild_parameter_with_state": lambda tensor, *_: tensor,
}


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, read_storage: Callable[[str], bytes]) -> None:
        super().__init__(file, encoding="latin1")
        self.read_storage = read_storage
        self.storage_bytes: dict[str, int] = {}

    def find_class(self, module: str, name: str) -> Any:
        """Each answer is a new object, so that a file which sets attributes on it changes nothing else."""
        rebuild = _REBUILDERS.get(f"{module}.{name}")
        return partial(rebuild) if rebuild else opaque_class(f"{module}.{name}")

    def persistent_load(self, saved: Any) -> object:
        if saved[0] != "storage":  # The old format also names a module's class in this way.
            return saved[1]
        kind, key = saved[1].kind.rpartition(".")[2].removesuffix("Storage"), saved[2]
        dtype = _STORAGE_TYPES.get(kind, kind.lower())
        element_bytes = np.dtype(_LAYOUTS[dtype]).itemsize if dtype in _LAYOUTS else _OTHER_STORAGE_BYTES.get(kind, 1)
        self.storage_bytes[key] = int(saved[4]) * element_bytes
        return StoredTensor(dtype, (int(saved[4]),), partial(self.read_storage, key))


def read_torch_file(data: bytes) -> object:
    """What was saved, with a StoredTensor for each tensor. A damaged file may raise any kind of exception."""
    if not data.startswith(b"PK"):
        return _read_old_format(io.BytesIO(data))
    archive = zipfile.ZipFile(io.BytesIO(data))
    folder = archive.namelist()[0].partition("/")[0]
    if f"{folder}/byteorder" in archive.namelist() and archive.read(f"{folder}/byteorder") != b"little":
        raise ValueError("it is big-endian")
    pickled = io.BytesIO(archive.read(f"{folder}/data.pkl"))
    return _Unpickler(pickled, lambda key: archive.read(f"{folder}/data/{key}")).load()


def _read_old_format(file: io.BytesIO) -> object:
    """Before PyTorch 1.6: five pickles, the last of which lists the storages that follow, each after its length."""
    storages: dict[str, bytes] = {}
    readers = [_Unpickler(file, storages.__getitem__) for _ in range(5)]
    if readers[0].load() != _OLD_FORMAT_MAGIC:
        raise ValueError("it has no magic number")
    _version, _machine, saved, keys = (reader.load() for reader in readers[1:])
    for key in keys:
        file.read(8)
        storages[key] = file.read(readers[3].storage_bytes[key])
    return saved

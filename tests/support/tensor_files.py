"""Reads and writes the safetensors files of a model's folder, with numpy alone."""

import json
import struct
from pathlib import Path
from typing import Any

import numpy as np

SINGLE = "model.safetensors"
INDEX = "model.safetensors.index.json"
# numpy has no bf16, so 16-bit words stand for it.
BF16 = np.dtype("<u2")
_TYPES = {"BF16": BF16, "F16": "<f2", "F32": "<f4", "F64": "<f8", "U8": "u1", "I64": "<i8"}

Tensors = dict[str, np.ndarray]


def split(path: Path) -> tuple[dict[str, Any], bytes]:
    """A file's header, and the bytes after it."""
    whole = path.read_bytes()
    end = 8 + struct.unpack_from("<Q", whole)[0]
    return json.loads(whole[8:end]), whole[end:]


def join(header: dict[str, Any] | bytes, data: bytes) -> bytes:
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def read(path: Path) -> Tensors:
    header, data = split(path)
    header.pop("__metadata__", None)
    return {
        name: np.frombuffer(data[slice(*entry["data_offsets"])], _TYPES[entry["dtype"]])
        .reshape(entry["shape"])
        .copy()
        for name, entry in header.items()
    }


def write(path: Path, tensors: Tensors) -> None:
    header: dict[str, Any] = {"__metadata__": {"format": "pt"}}
    data = bytearray()
    for name, array in tensors.items():
        (dtype,) = (key for key, value in _TYPES.items() if array.dtype == value)
        offsets = [len(data), len(data) + array.nbytes]
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": offsets}
        data += array.tobytes()
    path.write_bytes(join(header, bytes(data)))


def as_f32(array: np.ndarray) -> np.ndarray:
    if array.dtype == BF16:
        return (array.astype("<u4") << 16).view("<f4")
    return array.astype("<f4")

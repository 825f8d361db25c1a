"""Changes the weights of a checkpoint's copy."""

import json
import re
import struct
from pathlib import Path

import numpy as np


def _scaled(data: bytes, dtype: str, gain: float) -> bytes:
    if dtype == "BF16":
        values = (np.frombuffer(data, "<u2").astype("<u4") << 16).view("<f4") * np.float32(gain)
        return (values.view("<u4") >> 16).astype("<u2").tobytes()
    stored = {"F16": "<f2", "F32": "<f4"}[dtype]
    return (np.frombuffer(data, stored).astype(np.float64) * gain).astype(stored).tobytes()


def scale_tensors(model: Path, exponents: dict[str, float]) -> Path:
    """Multiplies the tensors whose names match each pattern by that power of two."""
    unused = set(exponents)
    for path in model.glob("*.safetensors"):
        data = bytearray(path.read_bytes())
        start = 8 + struct.unpack_from("<Q", data)[0]
        for name, entry in json.loads(data[8:start]).items():
            for pattern, exponent in exponents.items():
                if re.search(pattern, name):
                    place = slice(*(start + offset for offset in entry["data_offsets"]))
                    data[place] = _scaled(bytes(data[place]), entry["dtype"], 2.0**exponent)
                    unused.discard(pattern)
        path.write_bytes(data)
    assert not unused
    return model

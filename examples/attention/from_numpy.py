"""Runs soft-capped attention over a paged f16 cache of NumPy's, and compares it with NumPy.

With NumPy, and the library installed under PREFIX (docs/use/attention-library.md):

    python3 examples/attention/from_numpy.py PREFIX/lib/libquire_attention.so
"""

import ctypes
import sys
from ctypes import Structure, byref, c_float, c_int32, c_int64, c_size_t, c_void_p, sizeof
from typing import Any

import numpy as np
from numpy.typing import NDArray

DTYPES = {"float32": 1, "float16": 2, "uint8": 5}


def fields(*groups: tuple[Any, str]) -> list[tuple[str, Any]]:
    return [(name, kind) for kind, names in groups for name in names.split()]


# These mirror quire_attention.h.
class Matrix(Structure):
    _fields_ = fields((c_void_p, "data"), (c_int32, "dtype rows cols"), (c_int64, "stride"))


class KvShape(Structure):
    _fields_ = fields((c_int32, "dtype block_size kv_heads head_dim latent_dim"))


class KvCache(Structure):
    _fields_ = fields(
        (c_size_t, "struct_size"),
        (KvShape, "shape"),
        (c_int32, "num_blocks"),
        (c_void_p, "keys values"),
        (c_int64, "block_stride token_stride head_stride"),
        (c_void_p, "rotary_keys"),
        (c_int64, "rotary_block_stride rotary_token_stride"),
        (c_float, "k_scale v_scale"),
    )


class Batch(Structure):
    _fields_ = fields(
        (c_size_t, "struct_size"),
        (KvShape, "shape"),
        (c_int32, "q_heads num_seqs table_width"),
        (c_void_p, "q_starts kv_lens block_tables rope_q_offsets rope_k_offsets"),
        (c_int32, "non_causal sliding_window"),
    )


class Run(Structure):
    _fields_ = fields(
        (c_size_t, "struct_size"),
        (ctypes.POINTER(KvCache), "cache"),
        (Matrix, "q out lse k v alibi_slopes sinks mask"),
        (c_float, "scale soft_cap"),
        (c_int32, "sigmoid"),
        (c_float, "sigmoid_bias"),
        (c_int32, "rope"),
        (c_float, "rope_theta rope_scale"),
        (c_int32, "reserved"),
    )


def matrix(array: NDArray[Any]) -> Matrix:
    """Of a contiguous [tokens, ...], which must outlive it."""
    return Matrix(array.ctypes.data, DTYPES[array.dtype.name], len(array), *[array[0].size] * 2)


def main() -> None:
    library = ctypes.CDLL(sys.argv[1])
    library.quire_attention_last_error.restype = ctypes.c_char_p

    def check(status: int) -> None:
        if status != 0:
            raise RuntimeError(library.quire_attention_last_error().decode())

    # Two sequences decode, with 8 query heads over 2 kv-heads of 64.
    random = np.random.default_rng(0)
    keys, values = random.normal(size=(2, 6, 16, 2, 64)).astype(np.float16)
    q = random.normal(size=(2, 8, 64)).astype(np.float32)
    out = np.empty_like(q)
    q_starts = np.array([0, 1, 2], np.int32)
    kv_lens = np.array([40, 9], np.int32)
    tables = np.array([[5, 0, 3], [2, -1, -1]], np.int32)

    shape = KvShape(DTYPES[keys.dtype.name], *keys.shape[1:])
    strides = [stride // keys.itemsize for stride in keys.strides[:3]]
    cache = KvCache(sizeof(KvCache), shape, 6, keys.ctypes.data, values.ctypes.data, *strides)
    lists = [array.ctypes.data for array in (q_starts, kv_lens, tables)]
    batch = Batch(sizeof(Batch), shape, 8, *tables.shape, *lists)
    run = Run(sizeof(Run), ctypes.pointer(cache), matrix(q), matrix(out), soft_cap=2)

    context, plan = c_void_p(), c_void_p()
    check(library.quire_attention_context_create(None, byref(context)))
    check(library.quire_attention_plan_create(context, byref(plan)))
    check(library.quire_attention_plan(plan, byref(batch)))
    check(library.quire_attention_run(plan, byref(run)))
    library.quire_attention_plan_destroy(plan)
    library.quire_attention_context_destroy(context)

    for seq, length in enumerate(kv_lens):
        k, v = (x[tables[seq]].reshape(-1, 2, 64)[:length].repeat(4, 1) for x in (keys, values))
        weights = np.exp(2 * np.tanh(np.einsum("hd,jhd->hj", q[seq], k) / 8 / 2))
        expected = np.einsum("hj,jhd->hd", weights / weights.sum(1, keepdims=True), v)
        print(f"sequence {seq}: largest difference {np.abs(out[seq] - expected).max():.1e}")


if __name__ == "__main__":
    main()

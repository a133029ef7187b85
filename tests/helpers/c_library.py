"""ctypes bindings for the C library that `tools/install` puts under build/c.

The wrappers also check the library's buffer handling. They fill each output with -7 or "?" first,
and then assert that nothing was written where it should not be.
"""

import ctypes as c
import os
import re
from functools import cache
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
PREFIX = Path(os.environ.get("PIECEMILL_C_PREFIX") or ROOT / "build" / "c")
HEADER = re.sub(r"/\*.*?\*/", "", (ROOT / "include" / "piecemill.h").read_text("utf-8"), flags=re.S)


def _fields(struct):
    """A struct's fields, parsed from the header so that the tests cannot drift from it."""
    body = re.search(rf"struct {struct} {{(.*?)}}", HEADER, re.S)[1]
    types = {"size_t": c.c_size_t, "int32_t": c.c_int32}
    return [
        (name.strip(" *"), c.c_void_p if "*" in name else types[kind])
        for kind, names in re.findall(r"(?:const )?(\w+)([^;]*);", body)
        for name in names.split(",")
    ]


class Options(c.Structure):
    _fields_ = _fields("piecemill_options")


class Arrays(c.Structure):
    _fields_ = _fields("piecemill_arrays")


class Text(c.Structure):
    _fields_ = (("utf8", c.c_char_p), ("size", c.c_size_t))


@cache
def library():
    lib = c.CDLL(
        str(next(path for path in PREFIX.glob("lib*/libpiecemill.*") if path.suffix != ".a"))
    )
    pointer, size = c.c_void_p, c.c_size_t
    for name, result, arguments in [
        ("open", c.c_int, [c.c_char_p, pointer]),
        ("open_with", c.c_int, [c.c_char_p, pointer, pointer]),
        ("close", None, [pointer]),
        ("error", c.c_char_p, []),
        ("get", c.c_int, [pointer, c.c_int, pointer]),
        ("get_with", c.c_int, [pointer, c.c_int, pointer, pointer]),
        ("encode", c.c_int64, [pointer, pointer, size, pointer, pointer, size]),
        ("decode", c.c_int64, [pointer, pointer, size, pointer, pointer, size]),
        ("encode_row", c.c_int64, [pointer, Text, *[pointer] * 5, size]),
        ("encode_batch", c.c_int64, [pointer, pointer, pointer, size, pointer, pointer]),
        ("encode_ragged", c.c_int64, [pointer, pointer, pointer, size, *[pointer] * 3]),
        ("token_bytes", c.c_int64, [pointer, c.c_int32, pointer, pointer, size]),
        ("stream_open", c.c_int, [pointer, pointer, size, pointer, pointer]),
        ("stream_step", c.c_int64, [pointer, pointer, size, pointer, pointer]),
        ("stream_flush", c.c_int64, [pointer, pointer, pointer]),
        ("stream_close", None, [pointer]),
    ]:
        function = getattr(lib, f"piecemill_{name}")
        function.restype, function.argtypes = result, arguments
    return lib


class Failure(Exception):
    """An error from the C library. The arguments are its code and its message."""


def checked(result):
    if result < 0:
        raise Failure(result, library().piecemill_error().decode())
    return result


def options(**fields):
    return c.byref(Options(**{"size": c.sizeof(Options)} | fields)) if fields else None


def text_of(text):
    data = text.encode() if isinstance(text, str) else text
    return Text(data, len(data))


def texts_of(texts):
    return (Text * len(texts))(*map(text_of, texts)) if texts else None


def ids_of(ids):
    """The ids as the two C arguments: an array and its length."""
    return (c.c_int32 * len(ids))(*ids), len(ids)


class CStream:
    def __init__(self, tok, prompt=(), **fields):
        self.lib, self.handle = library(), c.c_void_p()
        arguments = *ids_of(prompt), options(**fields), c.byref(self.handle)
        checked(self.lib.piecemill_stream_open(tok.handle, *arguments))

    def __del__(self):
        self.lib.piecemill_stream_close(self.handle)

    def step(self, *ids):
        return self._text(self.lib.piecemill_stream_step, *ids_of(ids))

    def flush(self):
        return self._text(self.lib.piecemill_stream_flush)

    def _text(self, function, *arguments):
        text = c.c_void_p()
        size = checked(function(self.handle, *arguments, None, c.byref(text)))
        return c.string_at(text, size).decode()


class CTokenizer:
    def __init__(self, path):
        self.lib, self.handle = library(), c.c_void_p()
        checked(self.lib.piecemill_open(os.fsencode(path), c.byref(self.handle)))

    def __del__(self):
        self.lib.piecemill_close(self.handle)

    def get(self, property):
        value = c.c_int64()
        return (
            value.value
            if checked(self.lib.piecemill_get(self.handle, property, c.byref(value)))
            else None
        )

    def encode(self, text, **fields):
        data = text.encode() if isinstance(text, str) else text
        arguments = self.handle, data, len(data), options(**fields)
        ids = np.empty(checked(self.lib.piecemill_encode(*arguments, None, 0)), np.int32)
        assert self.lib.piecemill_encode(*arguments, ids.ctypes.data, len(ids)) == len(ids)
        return ids.tolist()

    def row(self, text, pair=None, capacity=None, **fields):
        """Encode one row. Returns its full length, and the ids, type ids and offsets that fit."""
        second = None if pair is None else c.byref(text_of(pair))
        arguments = self.handle, text_of(text), second, options(**fields)
        length = checked(self.lib.piecemill_encode_row(*arguments, None, None, None, 0))
        capacity = length if capacity is None else capacity
        columns = [np.full((capacity + 1, *shape), -7, np.int32) for shape in ([], [], [2])]
        addresses = (column.ctypes.data for column in columns)
        assert self.lib.piecemill_encode_row(*arguments, *addresses, capacity) == length
        assert all((column[min(capacity, length) :] == -7).all() for column in columns)
        return length, *(column[: min(capacity, length)].tolist() for column in columns)

    def batch(self, texts, pairs=None, dtype=np.int64, **fields):
        rows, item = len(texts), np.dtype(dtype).itemsize
        arguments = self.handle, texts_of(texts), texts_of(pairs), rows, options(**fields)
        width = checked(self.lib.piecemill_encode_batch(*arguments, c.byref(Arrays(item))))
        shapes = {
            "input_ids": [],
            "attention_mask": [],
            "token_type_ids": [],
            "offset_mapping": [2],
        }
        arrays = {name: np.full((rows, width, *shape), -7, dtype) for name, shape in shapes.items()}
        out = Arrays(
            item, max(rows * width - 1, 0), *(array.ctypes.data for array in arrays.values())
        )
        assert self.lib.piecemill_encode_batch(*arguments, c.byref(out)) == width
        assert all((array == -7).all() for array in arrays.values())
        out.capacity = rows * width
        assert self.lib.piecemill_encode_batch(*arguments, c.byref(out)) == width
        return arrays

    def ragged(self, texts, pairs=None, dtype=np.int32, **fields):
        """The bounds, ids, type ids and offsets."""
        encode, item = self.lib.piecemill_encode_ragged, np.dtype(dtype).itemsize
        arguments = self.handle, texts_of(texts), texts_of(pairs), len(texts), options(**fields)
        bounds = np.full(len(texts) + 2, -7, np.int64)
        total = checked(encode(*arguments, c.byref(Arrays(item)), bounds.ctypes.data))
        assert bounds[-2:].tolist() == [total, -7]
        columns = [np.full((total + 1, *shape), -7, dtype) for shape in ([], [], [2])]
        ids, *others = (column.ctypes.data for column in columns)
        for capacity in (max(total - 1, 0), total):
            assert all((column == -7).all() for column in columns)
            out = Arrays(item, capacity, ids, None, *others)
            assert encode(*arguments, c.byref(out), bounds.ctypes.data) == total
        assert all((column[-1] == -7).all() for column in columns)
        return [array[:-1].tolist() for array in (bounds, *columns)]

    def token_bytes(self, id, **fields):
        arguments = self.handle, id, options(**fields)
        data = c.create_string_buffer(checked(self.lib.piecemill_token_bytes(*arguments, None, 0)))
        assert self.lib.piecemill_token_bytes(*arguments, data, len(data)) == len(data)
        return data.raw

    def decode(self, ids, **fields):
        given = np.array(ids, np.int32)
        arguments = self.handle, given.ctypes.data, len(given), options(**fields)
        size = checked(self.lib.piecemill_decode(*arguments, None, 0))
        text = c.create_string_buffer(b"?" * size)
        assert self.lib.piecemill_decode(*arguments, text, size // 2) == size
        assert text.raw[size // 2 : size] == b"?" * (size - size // 2)
        self.lib.piecemill_decode(*arguments, text, size)
        return text.raw[:size].decode()

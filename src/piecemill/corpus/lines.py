"""Reads a file, compressed or not, in blocks of whole lines."""

from __future__ import annotations

import codecs
import io
import lzma
import re
import zlib
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path

from piecemill.base import limits
from piecemill.corpus.compression import DECOMPRESSORS
from piecemill.corpus.sources import Source, file_status, open_source
from piecemill.corpus.transcoding import Transcoder, contradicting_bom, other_encoding

BLOCK_BYTES = 1 << 22
_GIVE_ENCODING = "give its encoding with --encoding (in Python, encoding=)"
_UNDECODED = re.compile("[\udc80-\udcff]")
# This many bytes hold any of the signatures below.
_START_BYTES = 512
_BLOCKS_TO_CHECK = 8
_UNPACK = "compressed with {}; decompress it, or give it as a file whose name ends in {}"
# The first bytes of files that are not text, with the error message for each.
_NOT_TEXT = {
    rb"\x1f\x8b": _UNPACK.format("gzip", ".gz"),
    rb"(\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)": _UNPACK.format("zstd", ".zst"),
    rb"\xfd7zXZ\x00": _UNPACK.format("xz", ".xz"),
    rb"BZh[1-9]1AY&SY": _UNPACK.format("bzip2", ".bz2"),
    rb"\x04\x22\x4d\x18": "compressed with LZ4, which is not supported; decompress it",
    rb"PK\x03\x04": "a zip archive, which is not supported; unpack it",
    rb"(?s).{257}ustar( {2})?\x00": "a tar archive, which is not supported; unpack it",
    rb"PAR1\x15": "Parquet, not text; where Parquet is read, its name must end in .parquet",
}


def find_undecoded(text: str) -> re.Match[str] | None:
    """Find the first byte that lenient decoding could not decode."""
    return None if text.isascii() else _UNDECODED.search(text)


class Lines:
    """A context manager that reads one file, or standard input, and drops a leading BOM.

    Its blocks are UTF-8, whatever the file's `encoding`.

    Attributes:
        number: The line number at which the latest block starts. A caller of `blocks` must add
            each block's lines to it.
        whole_lines: Whether the next block will be extended to the end of a line.
        undecodable: The cause to report for bytes that are not valid in the file's encoding.
    """

    def __init__(self, name: Source, encoding: str | None = None) -> None:
        self.name, self.number, self.whole_lines = name, 1, True
        self._encoding = other_encoding(encoding)
        self.undecodable = f"not {self._encoding or 'UTF-8'}; {_GIVE_ENCODING}"
        self._decompress = DECOMPRESSORS.get(Path(name).suffix.lower())
        self._unread: Generator[tuple[bytes, int]] | None = None

    def __enter__(self) -> Lines:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._unread is None:
            return
        with closing(self._unread) as unread:
            if self._decompress and isinstance(error, ValueError):
                # Damage to a compressed file first shows as a malformed line. Read a little
                # further, so that a failing checksum can report the real cause.
                for _ in islice(unread, _BLOCKS_TO_CHECK):
                    pass

    def locate(self, offset: int, cause: str) -> str:
        """Prefix a message with the file and the line, `offset` lines into the latest block."""
        return f"{self.name}, line {self.number + offset}: {cause}"

    def decode(self, block: bytes, lenient: bool = False) -> str:
        """Decode the latest block, and turn CRLF and CR into LF.

        If `lenient`, bytes that are not UTF-8 become lone surrogates, for the caller to find.
        """
        if b"\r" in block:
            block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        try:
            return block.decode(errors="surrogateescape" if lenient else "strict")
        except UnicodeDecodeError as error:
            offset = block.count(b"\n", 0, error.start)
            raise ValueError(self.locate(offset, self.undecodable)) from None

    def texts(self, size: int = BLOCK_BYTES, lenient: bool = False) -> Iterator[tuple[str, int]]:
        """Like `blocks`, but decode each block and keep `number` up to date."""
        for block, stored in self.blocks(size):
            yield (text := self.decode(block, lenient)), stored
            self.number += text.count("\n")

    def blocks(self, size: int) -> Iterator[tuple[bytes, int]]:
        """Yield blocks of about `size` bytes, each with its size before decompression."""
        self._unread = self._blocks(size)
        return self._unread

    def _blocks(self, size: int) -> Generator[tuple[bytes, int]]:
        is_file = file_status(self.name) is not None
        with open_source(self.name) as file, self._errors_naming_the_file():
            stream, done = self._decompress(file) if self._decompress else file, 0
            if self._encoding:
                self._check_is_text(start := stream.read(_START_BYTES), self._encoding)
                stream = io.BufferedReader(Transcoder(start, stream, self._encoding))
            size = size if self.whole_lines else max(size, _START_BYTES)
            while block := self._read(stream, size):
                is_last = len(block) < size
                taken = file.tell() - done if is_file else len(block)
                if not done:
                    self._check_is_text(block, "UTF-8")
                    block = block.removeprefix(codecs.BOM_UTF8)
                done += taken
                yield block, taken
                if is_last:  # Another read from a terminal would wait for a second Ctrl-D.
                    return

    @contextmanager
    def _errors_naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError as error:
            raise ValueError(f"{self.name} cannot be read as {self._encoding}: {error}") from None
        except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
            if isinstance(error, OSError) and error.errno:
                raise OSError(error.errno, error.strerror, str(self.name)) from None
            raise ValueError(f"{self.name}: cannot be decompressed: {error}") from None

    def _check_is_text(self, start: bytes, encoding: str) -> None:
        for signature, what in _NOT_TEXT.items():
            if re.match(signature, start):
                raise ValueError(f"{self.name} is {what}")
        if stated := contradicting_bom(start, encoding):
            raise ValueError(
                f"{self.name} is {stated} by its BOM, not {encoding}; {_GIVE_ENCODING}"
            )

    def _read(self, stream: io.BufferedIOBase, size: int) -> bytes:
        block = stream.read(size)
        if not self.whole_lines:
            return block
        rest = stream.readline(limits.TEXT_CHARACTERS + 1) if len(block) == size else b""
        if len(block) - (block.rfind(b"\n") + 1) + len(rest) > limits.TEXT_CHARACTERS:
            cause = f"longer than the limit of {limits.TEXT_CHARACTERS:,} bytes"
            raise ValueError(self.locate(block.count(b"\n"), cause))
        return block + rest

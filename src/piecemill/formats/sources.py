"""From whatever was passed to `load` to the reader for it."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Mapping
from pathlib import Path

from piecemill.formats import config, tokenizer_json
from piecemill.formats.files import blaming, read_bytes
from piecemill.spec import Spec

_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


def read_source(
    source: object,
    revision: str | None,
    pattern: str | None,
    special_tokens: Mapping[str, int] | None,
) -> Spec:
    """The spec of a Hub id, a folder or a file."""
    if not isinstance(source, str | os.PathLike):
        from piecemill.formats.live import read_object

        return read_object(source)
    if pattern is not None or special_tokens is not None:
        raise ValueError("pattern and special_tokens are only for tiktoken rank files")
    path = Path(source)
    if not path.exists():
        if not isinstance(source, str) or not _HUB_ID.fullmatch(source) or path.suffix == ".json":
            raise FileNotFoundError(errno.ENOENT, "No such file or folder", str(source))
        from huggingface_hub import snapshot_download

        wanted = ["tokenizer.json", *config.FILES]
        path = Path(snapshot_download(source, revision=revision, allow_patterns=wanted))
    if path.is_dir():
        path /= "tokenizer.json"
    with blaming(path):
        return config.configured(tokenizer_json.read(read_bytes(path)), path.parent)

"""`Tokenizer.save`: converts a spec, checks the destination, and writes the files atomically."""

from __future__ import annotations

import os
import warnings
from pathlib import Path

from piecemill.base.atomic import atomic_write, atomic_write_all
from piecemill.base.errors import ConversionWarning
from piecemill.formats.files import JSON
from piecemill.formats.json import writer
from piecemill.formats.json.conversion import expressible
from piecemill.formats.saving.config_writer import config_changes
from piecemill.formats.saving.destination import Destination
from piecemill.formats.saving.file_names import check_json_name
from piecemill.spec import Spec
from piecemill.spec.added_texts import NormalizeAll


def save(spec: Spec, path: str | os.PathLike[str], normalize_all: NormalizeAll) -> None:
    """As `write`, with a ConversionWarning if the file's ids can differ from the spec's."""
    if differences := write(spec, path, normalize_all):
        message = f"{os.fspath(path)} differs from its source on: {'; '.join(differences)}"
        warnings.warn(message, ConversionWarning, stacklevel=3)


def write(spec: Spec, path: str | os.PathLike[str], normalize_all: NormalizeAll) -> list[str]:
    """Write a file or a folder, and describe the inputs on which the saved tokenizer differs.

    The path is a folder if one exists there or if it ends with a slash. A folder also gets a
    `tokenizer_config.json`, in which unrelated settings are kept. If some program would then read a
    different tokenizer from the folder, this raises ValueError and writes nothing.
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be a str or a path, not {type(path).__name__}")
    if not os.fspath(path):
        raise ValueError("path is empty")
    target = Path(path)
    is_folder = target.is_dir() or os.fspath(path).endswith(("/", os.sep))
    if not is_folder:
        check_json_name(target)
    lowered, differences = expressible(spec, normalize_all)
    data = writer.encode(lowered)
    if not is_folder:
        if target.name == JSON:
            Destination(target.parent, lowered).check_for_lone_file()
        with atomic_write(target) as file:
            file.write(data)
        if visible := [token.content for token in spec.added_tokens if token.visible]:
            differences.append(
                f"text that matches a control token of the chat template, such as {visible[0]!r}, "
                "which then becomes that token: only a folder keeps the chat template"
            )
        return differences
    destination = Destination(target, lowered)
    destination.check()
    # tokenizer.json is written last, so that a new folder cannot be loaded while incomplete.
    atomic_write_all(config_changes(destination) | {target / JSON: data})
    return differences

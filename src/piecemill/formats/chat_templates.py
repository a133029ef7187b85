"""Reads a model's chat templates. An unnamed template is called "default"."""

from __future__ import annotations

from pathlib import Path

import msgspec

from piecemill.formats import files


class _Named(msgspec.Struct):
    name: str
    template: str


def template_files(folder: Path) -> dict[str, Path]:
    """A folder's template files, by name. They override any templates in the configuration."""
    named = {path.stem: path for path in sorted((folder / files.NAMED_TEMPLATES).glob("*.jinja"))}
    default = folder / files.TEMPLATE
    return named | {"default": default} if files.is_there(default) else named


def read_templates(folder: Path) -> dict[str, str]:
    """The text of each of `template_files`, with line endings converted to LF."""
    templates = {}
    for name, path in template_files(folder).items():
        with files.blaming(path):
            text = files.read_bytes(path).decode()
        templates[name] = text.replace("\r\n", "\n").replace("\r", "\n")
    return templates


def from_setting(value: object) -> tuple[tuple[str, str], ...]:
    """Convert the `chat_template` setting to the sorted (name, text) pairs that a spec holds."""
    stated = msgspec.convert(value or {}, str | dict[str, str] | list[_Named])
    if isinstance(stated, str):
        return (("default", stated),)
    named = stated if isinstance(stated, dict) else {row.name: row.template for row in stated}
    return tuple(sorted(named.items()))

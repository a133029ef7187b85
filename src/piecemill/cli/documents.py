"""Reads the documents in the arguments and files of `encode`, `count`, `chunk` and `show`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from piecemill.cli import chats, inputs, paths

BATCH = 4096
_SAMPLE_CHARACTERS = 1 << 20


@dataclass(frozen=True)
class Reader:
    """Yields batches of texts, or of chats that are already encoded. A batch is never empty."""

    field: str
    input_format: Any
    lines: bool = False
    # Takes messages and options. Without it, rows of messages are an error.
    encode_chat: Callable[..., Any] | None = None
    # With `--chat`, the options for `encode_chat` that were given on the command line.
    chat_settings: dict[str, Any] | None = None

    def arguments(self, texts: Sequence[str]) -> Iterator[Sequence[Any]]:
        """Yield batches of the arguments or, with `lines`, of their lines."""
        if not texts:
            return iter(())
        # --field and --input-format apply only to files. Without a file, the user expects an
        # argument to be parsed as a record, and we would encode its JSON syntax instead.
        has_files = click.get_current_context().params["files"]
        if not has_files and (field_is_given() or self.input_format not in (None, "text")):
            raise click.UsageError(
                "an argument is plain text: give records with -f, or on standard input"
            )
        return self._plain(texts, [], self.lines)

    def file(self, name: str) -> Iterator[Sequence[Any]]:
        """Yield batches of each record's field or, for plain text, the file or its lines."""
        kind = self.format_of(name)
        if kind == "text":
            return self._plain([], [name], self.lines)
        if kind == "jsonl" and self.chat_settings is not None and not field_is_given():
            return self._plain([], [name], lines=True)
        return self._records(name)

    def format_of(self, name: str) -> str:
        """The format as in `corpus`, with two exceptions for files that are often read whole.

        A table needs `--field` or `--chat`. With `--chat`, a JSON file may be a single chat.
        """
        from piecemill.corpus.reading import format_of, is_array_of_records

        kind = format_of(Path(name), self.input_format)
        if self.input_format:
            return kind
        if field_is_given():
            if kind == "text":
                raise click.UsageError(
                    f"--field needs JSON Lines, a JSON array, CSV, TSV or Parquet; give "
                    f"--input-format if {inputs.describe(name)} is one of those"
                )
        elif self.chat_settings is None:
            return "text" if kind in ("csv", "tsv") else kind
        elif kind == "json" and not is_array_of_records(Path(name), inputs.given_encoding()):
            return "text"
        return kind

    def _plain(
        self, texts: Sequence[str], names: Sequence[str], lines: bool
    ) -> Iterator[Sequence[Any]]:
        if self.encode_chat and self.chat_settings is not None:
            found = chats.call_on_each(self.encode_chat, texts, names, lines, self.chat_settings)
            yield from inputs.batched(found, BATCH)
            return
        for number, batch in enumerate(
            inputs.batched(inputs.read_texts(texts, names, lines), BATCH)
        ):
            if names and not number and not self.input_format:
                self._refuse_records(names[0], "\n".join(batch[:100])[:_SAMPLE_CHARACTERS])
            yield batch

    def _refuse_records(self, name: str, start: str) -> None:
        """Refuse JSON Lines that has the field. Other JSON, such as a schema, is ordinary text."""
        from piecemill.corpus.records import looks_like_json_lines

        if f'"{self.field}"' in start and looks_like_json_lines(start.encode()):
            raise ValueError(
                f"{inputs.describe(name)} looks like JSON Lines; "
                "give --input-format jsonl for its documents, or text for all of it"
            )

    def _records(self, name: str) -> Iterator[Sequence[Any]]:
        from piecemill.corpus.reading import read_documents

        encode, chat_options = self.encode_chat, self.chat_settings or {}
        batches = read_documents(
            [paths.source(name)],
            field=self.field,
            input_format=self.input_format,
            encoding=inputs.given_encoding(),
            unit=None,
            prefer_chats=self.chat_settings is not None,
            encode_chat=encode
            and (lambda messages, row_options: encode(messages, **row_options | chat_options)),
        )
        try:
            for texts, *_ in batches:
                if len(texts):
                    yield texts.to_pylist() if hasattr(texts, "to_pylist") else list(texts)
        except ValueError as error:
            is_stated = self.input_format or self.chat_settings is not None
            if is_stated or not re.search(", (line|item) 1: ", str(error)):
                raise
            raise ValueError(f"{error}; --input-format text takes the file as it is") from None


def field_is_given() -> bool:
    """Whether the command line has `--field`."""
    return click.get_current_context().get_parameter_source("field") != ParameterSource.DEFAULT

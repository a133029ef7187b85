"""Renders tokens as lines of text for a terminal."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from piecemill.display.labels import Label, Panel, bytes_a_token

# Dark text on pale backgrounds from the 256-colour palette is readable in light and dark terminals.
_TINTS = (153, 223, 157, 218, 183)
_SPECIAL_TINT = 252
# The text colour, by whether the text is a placeholder for something invisible.
_INK = {False: "\x1b[38;5;16m", True: "\x1b[38;5;241m"}
_RESET = "\x1b[0m"


class _Cell(NamedTuple):
    text: str
    # The spaces that fill the column after the text.
    padding: str
    id: str
    width: int


def report(panels: Sequence[Panel], width: int, colour: bool, ids: bool) -> Iterator[str]:
    """Each model's tokens and counts, and then a comparison if there are several."""
    for panel in panels:
        heading = f"{panel.model}: {panel.summary}"
        yield f"\x1b[1m{heading}{_RESET}" if colour else heading
        yield from _token_lines(panel.labels, width, colour, ids)
        if len(panels) > 1:
            yield ""
    if len(panels) > 1:
        yield from comparison(panel.counts for panel in panels)


def comparison(counts: Iterable[tuple[str, int, int]]) -> Iterator[str]:
    """A table with a row for each model's name, number of tokens and bytes of text."""
    yield f"{'tokens':>10}  bytes a token  model"
    for model, tokens, text_bytes in counts:
        yield f"{tokens:>10,}  {bytes_a_token(text_bytes, tokens):>13}  {model}"


def _columns(text: str) -> int:
    """The width of a text in terminal columns."""
    return sum(
        2 if unicodedata.east_asian_width(character) in "WF" else 1
        for character in text
        if unicodedata.category(character) not in ("Mn", "Me")
    )


def _token_lines(labels: Sequence[Label], width: int, colour: bool, ids: bool) -> Iterator[str]:
    # Spaces inside tokens are shown as "·", so a real space can separate tokens if colour does not.
    gap = " " if ids or not colour else ""

    @cache
    def cell(label: Label) -> _Cell:
        own, id = _columns(label.text), str(label.id) if ids else ""
        columns = max(own, len(id))
        text = (
            "".join(_INK[hidden] + part for part, hidden in label.parts) if colour else label.text
        )
        return _Cell(text, " " * (columns - own) + gap, id.ljust(columns) + gap, columns + len(gap))

    def lines() -> Iterator[str]:
        yield "".join(texts).rstrip(" ")
        if not colour and (rule := "".join(rules).rstrip()):
            yield rule
        if ids:
            row = "".join(numbers).rstrip()
            yield f"\x1b[2m{row}{_RESET}" if colour else row

    texts: list[str] = []
    numbers: list[str] = []
    rules: list[str] = []
    used, ended = 0, False
    for index, label in enumerate(labels):
        text, padding, id, columns = cell(label)
        if texts and (ended or used + columns > width):
            yield from lines()
            texts, numbers, rules, used = [], [], [], 0
        if colour:
            tint = _SPECIAL_TINT if label.special else _TINTS[index % len(_TINTS)]
            text = f"\x1b[48;5;{tint}{';4' * label.learned}m{text}{_RESET}"
        texts.append(text + padding)
        numbers.append(id)
        rules.append(("^" * label.learned * (columns - len(gap))).ljust(columns))
        used, ended = used + columns, label.ends_line
    if texts:
        yield from lines()

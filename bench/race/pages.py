"""The published figures: the regions from `<!-- race:NAME -->` to `<!-- /race -->` in the docs."""

import re
from pathlib import Path

import tables
from cells import PUBLISHED
from errors import RaceError
from peers import leaders
from results import Result

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "docs/performance.md"]
CHART = ROOT / "docs/images/speed.svg"
REGIONS = {
    "conditions": tables.conditions,
    "summary": tables.summary,
    "cells": tables.every_cell,
    "headline": tables.headline,
}
_REGION = re.compile(r"<!-- race:(\S*) -->(?:(?!<!-- race:).)*?<!-- /race -->", re.S)


def check() -> None:
    for page in PAGES:
        text = page.read_text("utf-8")
        names = _REGION.findall(text)
        if not names or len(names) != text.count("<!-- race:") or set(names) - REGIONS.keys():
            raise RaceError(
                f"{page} needs one or more regions, each from <!-- race:NAME --> to "
                f"<!-- /race -->, where NAME is one of {', '.join(REGIONS)}"
            )


def publishable(results: list[Result]) -> list[Result]:
    """The published cells. Raises if one is missing or void, or if a leader did not race in it."""
    found = {result.cell: result for result in results}
    if missing := [cell for cell in PUBLISHED if cell not in found]:
        raise RaceError(
            f"the docs need all {len(PUBLISHED)} published cells, and the results lack "
            f"{len(missing)}, such as {missing[0]}: run with --published --resume"
        )
    for cell in PUBLISHED:
        if fault := found[cell].fault():
            raise RaceError(f"{cell} cannot be published: {fault}")
        if absent := [name for name in leaders(cell) if name not in found[cell].figures]:
            raise RaceError(f"{cell} cannot be published: {', '.join(absent)} did not race")
    return [found[cell] for cell in PUBLISHED]


def rewritten(results: list[Result]) -> dict[Path, bytes]:
    def region(match: re.Match[str]) -> str:
        return f"<!-- race:{match[1]} -->\n\n{REGIONS[match[1]](results)}\n\n<!-- /race -->"

    return {page: _REGION.sub(region, page.read_text("utf-8")).encode() for page in PAGES}

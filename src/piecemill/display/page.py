"""Renders tokens as self-contained HTML, without scripts."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from html import escape
from typing import TYPE_CHECKING

from piecemill.display.labels import Label, Panel, counted, label_ids

if TYPE_CHECKING:
    from piecemill.spec.vocabulary import Vocabulary

# A notebook shows at most this many tokens. More would make it slow to save and open.
_NOTEBOOK_TOKENS = 2000

# The tints are translucent so that they suit light and dark themes alike.
_TOKEN_STYLE = """
.piecemill { font: 14px/1.9 ui-monospace, "DejaVu Sans Mono", Menlo, Consolas, monospace;
  direction: ltr; }
.piecemill span { display: inline-block; position: relative; max-width: 100%; margin-right: 1px;
  padding: 0 1px; border-radius: 3px; line-height: 1.6; overflow-wrap: anywhere; }
.piecemill span:nth-of-type(5n+1) { background: #3b82f647; }
.piecemill span:nth-of-type(5n+2) { background: #f59e0b52; }
.piecemill span:nth-of-type(5n+3) { background: #22c55e47; }
.piecemill span:nth-of-type(5n+4) { background: #ec489942; }
.piecemill span:nth-of-type(5n) { background: #8b5cf647; }
.piecemill span.special { background: none; box-shadow: inset 0 0 0 1px #888; }
.piecemill span.labelled { border-bottom: 2px solid; }
.piecemill i { font-style: normal; opacity: .62; }
.piecemill span:hover { outline: 2px solid; z-index: 1; }
.piecemill span:hover::after { content: attr(data-id); position: absolute; left: -2px;
  bottom: calc(100% + 4px); padding: 0 6px; border-radius: 3px; background: #222; color: #fff;
  white-space: nowrap; pointer-events: none; }
"""
_PAGE_STYLE = """
:root { color-scheme: light dark; }
body { font: 14px/1.4 system-ui, sans-serif; max-width: 60rem; margin: 1.2rem auto;
  padding: 0 1.2rem; }
h2 { font-size: 1em; margin: 1.3em 0 .4em; overflow-wrap: anywhere; }
h2 small { font: inherit; font-weight: normal; opacity: .7; margin-left: .6em; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { padding: .25em 1.2em .25em 0; border-bottom: 1px solid #8884; text-align: right; }
th { white-space: nowrap; }
tr > :first-child { text-align: left; overflow-wrap: anywhere; }
tr > :nth-child(3) { width: 30%; }
@media (max-width: 40rem) { tr > :nth-child(3) { display: none; } }
td div { height: .7em; border-radius: 2px; background: #3b82f6aa; }
"""


def page(panels: Sequence[Panel]) -> str:
    """A whole page, which opens with a comparison if there are several models."""
    sections = [
        f"<h2>{escape(panel.model)} <small>{panel.summary}</small></h2>\n{_tokens(panel.labels)}\n"
        for panel in panels
    ]
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>Tokens</title>\n<style>{_PAGE_STYLE}{_TOKEN_STYLE}</style>\n"
        f"{_comparison(panels) if len(panels) > 1 else ''}{''.join(sections)}</html>\n"
    )


def notebook_cell(ids: Sequence[int], vocabulary: Vocabulary) -> str:
    """An HTML fragment for a notebook. Its styles do not affect the rest of the page."""
    labels = label_ids(ids[:_NOTEBOOK_TOKENS], vocabulary)
    note = f"; the first {len(labels):,} are shown" if len(labels) < len(ids) else ""
    return f"<style>{_TOKEN_STYLE}</style><p>{counted(len(ids))}{note}</p>{_tokens(labels)}"


def _comparison(panels: Sequence[Panel]) -> str:
    most = max(len(panel.labels) for panel in panels) or 1
    rows = "".join(
        f"<tr><td>{escape(panel.model)}</td><td>{len(panel.labels):,}</td>"
        f'<td><div style="width: {len(panel.labels) / most:.1%}"></div></td>'
        f"<td>{panel.bytes_a_token}</td></tr>\n"
        for panel in panels
    )
    head = "<tr><th>Model</th><th>Tokens</th><th></th><th>Bytes a token</th></tr>"
    return f"<table>\n{head}\n{rows}</table>\n"


def _tokens(labels: Sequence[Label]) -> str:
    # A notebook's MathJax would typeset whatever lies between two dollar signs.
    classes = "piecemill tex2jax_ignore mathjax_ignore"
    return f'<div class="{classes}">{"".join(map(cache(_token), labels))}</div>'


def _token(label: Label) -> str:
    text = "".join(f"<i>{escape(part)}</i>" if hid else escape(part) for part, hid in label.parts)
    classes = " ".join(["special"] * label.special + ["labelled"] * label.learned)
    kind = f' class="{classes}"' if classes else ""
    end = "<br>" if label.ends_line else ""
    return f'<span{kind} data-id="{label.id}">{text}</span>{end}'

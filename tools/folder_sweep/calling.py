"""Getting ids out of any of transformers' tokenizers."""

import inspect
from collections.abc import Callable
from typing import Any

Row = tuple[list[int], list[int]]
# Each is an id, "$A" or "$B", and a type id.
Slots = list[tuple[int | str, int]]

_TEXTS = {"$A": "the value of", "$B": "is not in"}


def encode(tok: Any, text: str, pair: str | None = None, special: bool = True) -> Row:
    """The ids and the type ids."""
    # Classes for documents and readers take more than text, and Code Llama's takes a pair for
    # the two sides of a gap. They all hand the text to their backend.
    takes = inspect.signature(tok.__call__).parameters.keys()
    if {"boxes", "xpaths", "titles"} & takes or hasattr(tok, "set_infilling_processor"):
        found = tok.backend_tokenizer.encode(text, pair, add_special_tokens=special)
        return found.ids, found.type_ids
    options = {"padding": False, "return_token_type_ids": tok.is_fast}
    row = tok(text, pair, add_special_tokens=special, **options)
    return row["input_ids"], row["token_type_ids"] if tok.is_fast else [0] * len(row["input_ids"])


def post_processor(encoder: Callable[..., Row]) -> list[Slots]:
    """The post-processor's output for one text and for a pair, with each text as one slot."""
    bodies = {name: encoder(text, special=False)[0] for name, text in _TEXTS.items()}
    return [_slots(encoder(*[*_TEXTS.values()][:count]), bodies) for count in (1, 2)]


def _slots(row: Row, bodies: dict[str, list[int]]) -> Slots:
    ids, types = row
    found: Slots = []
    at = 0
    while at < len(ids):
        fitting = (name for name, body in bodies.items() if body and ids[at:][: len(body)] == body)
        name = next(fitting, None)
        # Two texts may have the same ids, if a vocabulary knows neither.
        name = "$B" if name and any(id == "$A" for id, _ in found) else name
        found.append((name or ids[at], types[at]))
        at += len(bodies[name]) if name else 1
    return found

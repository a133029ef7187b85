"""What `AutoTokenizer` makes of a folder, in the transformers that this process imports."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from folder_sweep import calling
from folder_sweep.cases import PAIRS, TEXTS


class Ids(NamedTuple):
    """All the ids that are compared."""

    # The ids of each text, without special tokens.
    bodies: list[list[int]]
    post_processor: list[calling.Slots]
    pairs: list[calling.Row]


class Seen(NamedTuple):
    """One version's tokenizer for one folder."""

    ids: Ids
    # Its attributes that piecemill has too.
    facts: dict[str, Any]
    # The normalizer and pre-tokenizer as JSON, or nothing if its rules are Python code.
    stages: dict[str, Any]
    # The added tokens as JSON, by their text.
    added: dict[str, Any]
    # Whether its class builds the post-processor from `add_bos_token` and `add_eos_token`.
    builds_ends: bool


def ids_of(encoder: Callable[..., calling.Row]) -> Ids:
    """Encode all texts and pairs. `encoder` is `calling.encode` with its tokenizer bound."""
    bodies = [encoder(text, special=False)[0] for text in TEXTS]
    return Ids(bodies, calling.post_processor(encoder), [encoder(*pair) for pair in PAIRS])


def observe(folders: list[Path]) -> list[Seen | None]:
    """None stands for a folder that this version cannot open or use."""
    return list(map(_observe, folders))


def _observe(folder: Path) -> Seen | None:
    from transformers import AutoTokenizer

    try:
        tok = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        ids = ids_of(partial(calling.encode, tok))
        document = json.loads(tok.backend_tokenizer.to_str()) if tok.is_fast else {}
    except Exception:
        return None
    facts = {f"{role}_id": getattr(tok, f"{role}_token_id") for role in ("bos", "eos", "pad")}
    facts["padding_side"] = tok.padding_side
    facts["has_type_ids"] = "token_type_ids" in tok.model_input_names
    stages = {key: document[key] for key in ("normalizer", "pre_tokenizer") if document}
    added = {token["content"]: token for token in document.get("added_tokens", [])}
    return Seen(ids, facts, stages, added, hasattr(tok, "update_post_processor"))

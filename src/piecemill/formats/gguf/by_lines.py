"""llama.cpp's pre-tokenizers that split only at line breaks, such as Gemma 4's."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from piecemill.formats.gguf.splits import LINES, Rules
from piecemill.spec.models import BPE
from piecemill.spec.pre_tokenizers import Split

# For each pre-tokenizer, whether it always adds BOS and looks up a run of newlines as one token.
NAMES = {"gemma4": True, "granite-embed-multi-311m": True, "sarvam-moe": False}


def splits(model: BPE, whole_runs: bool) -> tuple[Split, ...]:
    """The split at line breaks. It is left out if no token crosses a line break anyway."""
    vocab = model.vocab
    newlines = np.flatnonzero(np.frombuffer(vocab.blob, np.uint8) == ord("\n"))
    ids = np.unique(np.searchsorted(np.frombuffer(vocab.bounds, "<u4"), newlines, "right") - 1)
    tokens = {id: vocab.token(id) or "" for id in ids.tolist()}
    runs = {id: token for id, token in tokens.items() if not token.strip("\n")}
    if whole_runs:
        _check_merges_make(runs, model)
    spanned = len(runs) < len(tokens) or "\n" not in runs.values()
    return Rules((LINES,)).splits() if spanned else ()


def _check_merges_make(runs: dict[int, str], model: BPE) -> None:
    """Check that merging turns each run of newlines into its token, so that no lookup is needed."""
    rows = np.frombuffer(model.merges or b"", "<i4").reshape(-1, 3)
    joining = rows[np.isin(rows[:, 2], list(runs))].tolist()
    # Each run of newlines is identified by its length.
    ranks = {(len(runs[left]), len(runs[right])): n for n, (left, right, _) in enumerate(joining)}
    for run in runs.values():
        parts = [1] * len(run)
        while found := [
            (ranks[pair], at) for at, pair in enumerate(pairwise(parts)) if pair in ranks
        ]:
            at = min(found)[1]
            parts[at : at + 2] = [parts[at] + parts[at + 1]]
        if len(parts) != 1:
            raise ValueError(f"a token of {len(run)} newlines that no merge makes is not supported")

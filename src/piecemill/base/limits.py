"""The largest sizes that piecemill accepts. `docs/limits.md` explains them."""

TEXT_CHARACTERS = 250_000_000
PADDED_CELLS = 2**30
VOCABULARY_IDS = 2_000_000
TOKEN_BYTES = 4096
NESTING = 32
STEPS = 1000
THREADS = 256
TRAINING_WORD_BYTES = 500_000_000
NBEST_WAYS = 20_000_000


def check(what: str, value: int, limit: int) -> None:
    """Raise a ValueError that gives both numbers if `value` exceeds `limit`."""
    if value > limit:
        raise ValueError(f"{what} is {value:,}, and the limit is {limit:,}")

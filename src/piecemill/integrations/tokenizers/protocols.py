"""The members of `tokenizers`' objects that piecemill uses. That library is never a dependency."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol, TypedDict

from piecemill.compat.tokenizers.added_token import AddedTokenLike
from piecemill.compat.tokenizers.recipe import Input
from piecemill.rows.plan import Side, Truncation


class Stage(Protocol):
    """A normalizer, pre-tokenizer, post-processor or decoder."""

    def __getstate__(self) -> bytes: ...


class Normalizer(Stage, Protocol):
    def normalize_str(self, text: str, /) -> str: ...


class BackendModel(Protocol):
    def id_to_token(self, id: int, /) -> str | None: ...


class BackendEncoding(Protocol):
    @property
    def ids(self) -> list[int]: ...
    @property
    def type_ids(self) -> list[int]: ...
    @property
    def attention_mask(self) -> list[int]: ...
    @property
    def overflowing(self) -> Sequence[BackendEncoding]: ...


class TruncationSettings(TypedDict):
    max_length: int
    stride: int
    strategy: Truncation
    direction: Side


class Backend(Protocol):
    """A `tokenizers.Tokenizer`, which `transformers` calls the backend."""

    model: BackendModel
    normalizer: Normalizer | None
    pre_tokenizer: Stage | None
    post_processor: Stage | None
    decoder: Stage | None
    truncation: TruncationSettings | None
    padding: dict[str, Any] | None
    encode_special_tokens: bool

    def __init__(self, model: BackendModel) -> None: ...
    def encode(
        self, *texts: Input, is_pretokenized: bool = ..., add_special_tokens: bool = ...
    ) -> BackendEncoding: ...
    def encode_batch(self, rows: object, **options: bool) -> Sequence[BackendEncoding]: ...
    def encode_batch_fast(self, rows: object, **options: bool) -> Sequence[BackendEncoding]: ...
    def decode(self, ids: list[int], skip_special_tokens: bool, /) -> str: ...
    def add_tokens(self, tokens: list[AddedTokenLike], /) -> int: ...
    def get_added_tokens_decoder(self) -> dict[int, AddedTokenLike]: ...
    def get_vocab_size(self, with_added_tokens: bool, /) -> int: ...
    def id_to_token(self, id: int, /) -> str: ...
    def token_to_id(self, token: str, /) -> int | None: ...

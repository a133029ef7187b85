"""The members of `transformers`' objects that piecemill uses, in versions 4 and 5 alike."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from piecemill.integrations.tokenizers.protocols import Backend
from piecemill.rows.plan import Side

# A method of `transformers`, whose signature differs between releases.
Method = Callable[..., Any]
# The keyword arguments of such a method.
Options = dict[str, Any]


class FastTokenizer(Protocol):
    """A tokenizer that is backed by `tokenizers`."""

    _tokenizer: Backend
    _pad_token_type_id: int
    model_input_names: list[str]
    model_max_length: int
    padding_side: Side
    truncation_side: Side
    split_special_tokens: bool
    special_tokens_map: Options
    apply_chat_template: Method

    def __call__(self, text: str | list[str], **options: object) -> BatchEncoding: ...
    def decode(self, ids: list[int], /) -> str: ...
    def get_chat_template(self, template: object, tools: object, /) -> str: ...
    def _decode(self, ids: list[int], skip_special_tokens: bool, clean_up: bool, /) -> str: ...
    def _eventual_warn_about_too_long_sequence(
        self, ids: Sequence[int], max_length: None, verbose: bool, /
    ) -> None: ...

    # Only the tokenizers of translation models have these two.
    def _switch_to_input_mode(self) -> None: ...
    def _switch_to_target_mode(self) -> None: ...


class BatchEncoding(Protocol):
    data: dict[str, Any]
    _encodings: Sequence[object]
    _n_sequences: int

    def __getitem__(self, key: str, /) -> object: ...
    def convert_to_tensors(self, tensor_type: str | None, /) -> BatchEncoding: ...

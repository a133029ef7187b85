"""The half of `Tokenizer` that goes from ids to tokens and text."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np

from piecemill.engine import Engine
from piecemill.options import choice, flag, integer
from piecemill.spec import Spec
from piecemill.spec.added import id_count
from piecemill.texts import check_text
from piecemill.vocabulary import Vocabulary

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from piecemill.stream import DecodeStream, StreamRules

    Ids = Iterable[int] | NDArray[np.integer[Any]]

UnknownIds = Literal["raise", "skip"]
_Text = TypeVar("_Text", str, bytes)


class Decoding:
    """`Tokenizer`'s decoding and vocabulary methods."""

    _spec: Spec
    _engine: Engine
    _vocabulary: Vocabulary

    def _decoded(
        self, method: Callable[..., _Text], ids: Any, skip_special: bool, unknown_ids: UnknownIds
    ) -> _Text:
        if unknown_ids != "raise":
            choice("unknown_ids", unknown_ids, ("raise", "skip"))
        if type(skip_special) is not bool:
            skip_special = flag("skip_special_tokens", skip_special)
        if type(ids) is not list:
            ids = _as_ids(ids)
        try:
            return method(ids, skip_special, unknown_ids == "skip")
        except KeyError as error:
            raise ValueError(
                f"the id {error.args[0]} is not in the vocabulary of {self.vocab_size:,} ids; "
                "unknown_ids='skip' leaves such ids out"
            ) from None
        except TypeError:
            for position, id in enumerate(ids):
                integer(f"the id at position {position}", id, -(2**63))
            raise

    def decode(
        self, ids: Ids, *, skip_special_tokens: bool = True, unknown_ids: UnknownIds = "raise"
    ) -> str:
        """The text of a list or array of ids.

        `unknown_ids="skip"` leaves out ids that the vocabulary lacks, such as labels of -100.
        """
        return self._decoded(self._engine.decode, ids, skip_special_tokens, unknown_ids)

    def decode_bytes(
        self, ids: Ids, *, skip_special_tokens: bool = True, unknown_ids: UnknownIds = "raise"
    ) -> bytes:
        """As `decode`, in UTF-8, with the bytes of partial characters kept."""
        return self._decoded(self._engine.decode_bytes, ids, skip_special_tokens, unknown_ids)

    def decode_batch(
        self,
        rows: Iterable[Ids],
        *,
        skip_special_tokens: bool = True,
        unknown_ids: UnknownIds = "raise",
    ) -> list[str]:
        """`decode` of each row of a list, a 2-D array or a `Ragged`."""
        if not isinstance(rows, Iterable):
            raise TypeError(f"rows must be an iterable of rows of ids, not {type(rows).__name__}")
        decode, texts = self._engine.decode, []
        for row, ids in enumerate(rows):
            try:
                texts.append(self._decoded(decode, ids, skip_special_tokens, unknown_ids))
            except (TypeError, ValueError) as error:
                raise type(error)(f"row {row}: {error}") from None
        return texts

    def decode_stream(
        self,
        prompt_ids: Ids = (),
        *,
        skip_special_tokens: bool = True,
        unknown_ids: UnknownIds = "raise",
    ) -> DecodeStream:
        """A decoder that takes one id at a time, after `prompt_ids`, and returns only new text."""
        from piecemill.stream import DecodeStream

        skip = flag("skip_special_tokens", skip_special_tokens)
        decode = partial(self.decode, skip_special_tokens=skip, unknown_ids=unknown_ids)
        as_bytes = partial(self.decode_bytes, skip_special_tokens=skip, unknown_ids=unknown_ids)
        prompt = _as_ids(prompt_ids)
        prompt = prompt.tolist() if isinstance(prompt, np.ndarray) else prompt
        return DecodeStream(self._stream_rules, decode, as_bytes, skip, prompt)

    @cached_property
    def _stream_rules(self) -> StreamRules:
        from piecemill.stream import StreamRules

        return StreamRules(self._spec, self._vocabulary)

    def token_to_id(self, token: str) -> int | None:
        """The id of a vocabulary entry, or None."""
        check_text("token", token)
        return self._vocabulary.ids.get(token)

    def id_to_token(self, id: int) -> str | None:
        """The vocabulary entry of an id, or None."""
        return self._vocabulary.token(integer("id", id, -(2**63)))

    @property
    def vocab(self) -> Mapping[str, int]:
        """Every token's id, added tokens included. Read-only."""
        return MappingProxyType(self._vocabulary.ids)

    @cached_property
    def vocab_size(self) -> int:
        """One more than the highest id."""
        return id_count(self._spec)


def _as_ids(ids: Any) -> Any:
    """A list, a tuple or a 1-D integer array."""
    if isinstance(ids, list | tuple):
        return ids
    if isinstance(ids, np.ndarray):
        if ids.ndim != 1:
            raise ValueError(f"ids must have one dimension, not {ids.ndim}; see decode_batch")
        return ids if ids.dtype in (np.int32, np.int64) else ids.tolist()
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        raise TypeError(f"ids must be a list or an array of ints, not {type(ids).__name__}")
    return _as_ids(ids.tolist()) if hasattr(ids, "tolist") else list(ids)

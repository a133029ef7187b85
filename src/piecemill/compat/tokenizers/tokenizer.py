"""A drop-in replacement for `tokenizers.Tokenizer`, for inference."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import msgspec

from piecemill import spec
from piecemill.base.arguments import flag, integer
from piecemill.base.atomic import atomic_write
from piecemill.calls.texts import check_text
from piecemill.compat.tokenizers.added_token import FLAGS, AddedToken, described
from piecemill.compat.tokenizers.batches import as_items, checked_row, encode_mixed
from piecemill.compat.tokenizers.encoding import Encoding, lazy_encodings
from piecemill.compat.tokenizers.inputs import as_word_lists, as_words, is_pair
from piecemill.compat.tokenizers.lazy_rows import LazyRows
from piecemill.compat.tokenizers.recipe import Input, Inputs
from piecemill.compat.tokenizers.settings import Padding, Truncation, read_padding, read_truncation
from piecemill.compat.tokenizers.tables import Tables
from piecemill.formats.files import blaming, read_bytes
from piecemill.formats.json import tokenizer_json
from piecemill.pickles import restore
from piecemill.rows import plan
from piecemill.rows.plan import Side
from piecemill.spec.added import with_added
from piecemill.spec.vocabulary import Vocabulary

# A text, a list of words, or a pair of either.
Row = Input | Sequence[Input]
_Result = TypeVar("_Result")
_STAGES = ("normalizer", "pre_tokenizer", "post_processor", "decoder")
_UNSUPPORTED = (*_STAGES, "post_process", "train", "train_from_iterator")


class Tokenizer:
    """Replaces `tokenizers.Tokenizer`. Made by `from_file`, `from_str` or `from_pretrained`.

    As in that library, truncation and padding are settings of the object, and those stored in a
    file apply. Threads may share the object, and each call uses the settings that it finds when it
    starts.

    >>> tokenizer = Tokenizer.from_pretrained("google-bert/bert-base-uncased")
    >>> tokenizer.enable_truncation(4)
    >>> tokenizer.encode("The tide turns").tokens
    ['[CLS]', 'the', 'tide', '[SEP]']
    """

    encode_special_tokens = False

    def __init__(self, data: bytes, source: object = "the tokenizer's JSON") -> None:
        if not isinstance(data, bytes):
            raise TypeError(
                f"a piecemill.compat.Tokenizer cannot be built from a {type(data).__name__}; "
                "use from_file, from_str or from_pretrained"
            )
        with blaming(source):
            description = tokenizer_json.read(data)
            # `to_str` writes the unchanged parts of the document back as they were.
            self._document = msgspec.json.decode(data, type=dict[str, msgspec.Raw])
            post_processor = msgspec.json.decode(self._document.get("post_processor", b"null"))
            self._truncation = read_truncation(description.stored_truncation)
            self._padding = read_padding(description.stored_padding)
            self._tables = Tables(description, post_processor)
            # Build the engine now, so that errors show early and forked workers share the tables.
            self.num_special_tokens_to_add(True)
        self._added = {token.content: token for token in description.added_tokens}

    @staticmethod
    def from_file(path: str | os.PathLike[str]) -> Tokenizer:
        """Read a `tokenizer.json`."""
        return Tokenizer(read_bytes(Path(path)), path)

    @staticmethod
    def from_str(json: str) -> Tokenizer:
        """Read the text of a `tokenizer.json`."""
        check_text("json", json)
        return Tokenizer(json.removeprefix("\ufeff").encode())

    @staticmethod
    def from_buffer(buffer: bytes) -> Tokenizer:
        """Read the bytes of a `tokenizer.json`."""
        return Tokenizer(bytes(memoryview(buffer)).removeprefix("\ufeff".encode()))

    @staticmethod
    def from_pretrained(
        identifier: str, revision: str = "main", token: str | None = None
    ) -> Tokenizer:
        """Read the `tokenizer.json` of a model on the Hugging Face Hub."""
        from piecemill.hub import download

        path = download.file(identifier, "tokenizer.json", download.Place(revision, token=token))
        return Tokenizer.from_file(str(path))

    def to_str(self, pretty: bool = False) -> str:
        """A `tokenizer.json` with the present settings and added tokens."""
        fields = ("id", "content", *FLAGS)
        added = sorted(self._added.values(), key=lambda token: token.id)
        changed = {
            "truncation": self._truncation and self._truncation.stored(),
            "padding": self._padding and self._padding.stored(),
            "added_tokens": [{name: getattr(token, name) for name in fields} for token in added],
        }
        data = msgspec.json.encode(self._document | changed)
        return msgspec.json.format(data, indent=2 if pretty else -1).decode()

    def save(self, path: str | os.PathLike[str], pretty: bool = True) -> None:
        """Write `to_str` to a file. The write is atomic."""
        with atomic_write(Path(path)) as file:
            file.write(self.to_str(pretty).encode())

    def __reduce__(self) -> tuple[object, ...]:
        state = {"encode_special_tokens": self.encode_special_tokens}
        return restore, ("compat.Tokenizer", self.to_str().encode()), state

    def __copy__(self) -> Tokenizer:
        copied = object.__new__(Tokenizer)
        vars(copied).update(vars(self))
        return copied

    def __deepcopy__(self, memo: object) -> Tokenizer:
        return self.__copy__()

    def __repr__(self) -> str:
        return f"compat.Tokenizer(truncation={self.truncation}, padding={self.padding})"

    def enable_truncation(
        self,
        max_length: int,
        stride: int = 0,
        strategy: plan.Truncation = "longest_first",
        direction: Side = "right",
    ) -> None:
        """Truncate every row to `max_length`, and keep the rest as its overflow."""
        truncation = Truncation(max_length, stride, strategy, direction).checked()
        self._tables.engine.check_stride(truncation)
        self._truncation = truncation

    def no_truncation(self) -> None:
        """Stop truncating rows."""
        self._truncation = None

    @property
    def truncation(self) -> dict[str, Any] | None:
        """The arguments of `enable_truncation` that are in force."""
        return None if (setting := self._truncation) is None else setting._asdict()

    def enable_padding(
        self,
        direction: Side = "right",
        pad_id: int = 0,
        pad_type_id: int = 0,
        pad_token: str = "[PAD]",
        length: int | None = None,
        pad_to_multiple_of: int | None = None,
    ) -> None:
        """Pad every row to `length`, or to the longest of its batch."""
        self._padding = Padding(
            direction, pad_id, pad_type_id, pad_token, length, pad_to_multiple_of
        ).checked()

    def no_padding(self) -> None:
        """Stop padding rows."""
        self._padding = None

    @property
    def padding(self) -> dict[str, Any] | None:
        """The arguments of `enable_padding` that are in force."""
        return None if (setting := self._padding) is None else setting._asdict()

    def encode(
        self,
        sequence: Input,
        pair: Input | None = None,
        is_pretokenized: bool = False,
        add_special_tokens: bool = True,
    ) -> Encoding:
        """Encode a text or a pair. With `is_pretokenized`, each is a list of words.

        >>> tokenizer = Tokenizer.from_pretrained("google-bert/bert-base-uncased")
        >>> tokenizer.encode("tide", "moon").type_ids
        [0, 0, 0, 1, 1]
        """
        if is_pretokenized:
            sequence, pair = as_words(sequence), None if pair is None else as_words(pair)
        elif not isinstance(sequence, str):
            check_text("sequence", sequence)
        item = sequence if pair is None else (sequence, pair)
        return self._encode((item,), is_pretokenized, add_special_tokens, True)[0]

    def encode_batch(
        self, input: Iterable[Row], is_pretokenized: bool = False, add_special_tokens: bool = True
    ) -> list[Encoding]:
        """Encode texts or pairs, using several threads.

        >>> tokenizer = Tokenizer.from_pretrained("google-bert/bert-base-uncased")
        >>> tokenizer.enable_padding()
        >>> [row.attention_mask for row in tokenizer.encode_batch(["high tide", "tide"])]
        [[1, 1, 1, 1], [1, 1, 1, 0]]
        """
        return self._encode(as_items(input), is_pretokenized, add_special_tokens, True)

    def encode_batch_fast(
        self, input: Iterable[Row], is_pretokenized: bool = False, add_special_tokens: bool = True
    ) -> list[Encoding]:
        """As `encode_batch`, with blank tokens, offsets and word ids."""
        return self._encode(as_items(input), is_pretokenized, add_special_tokens, False)

    def _encode(
        self, items: Inputs, pretokenized: bool, add_special_tokens: bool, aligned: bool
    ) -> list[Encoding]:
        if not items:
            return []
        bind = partial(self._tables.recipes, self._truncation, self._padding)
        add = flag("add_special_tokens", add_special_tokens)
        options = add, self.encode_special_tokens, bool(pretokenized), aligned
        try:
            paired = len(as_word_lists(items[0])) == 2 if pretokenized else is_pair(items[0])
            if not paired or all(map(is_pair, items)):
                texts, pairs = zip(*items, strict=True) if paired else (items, None)
                rows = LazyRows(bind(paired, *options), texts, pairs)
                rows.encode()
                return lazy_encodings(rows, range(len(items)))
        except (TypeError, UnicodeError):
            pass  # Texts and pairs may be mixed, and the code below reports any real error.
        inputs = [checked_row(item, number, pretokenized) for number, item in enumerate(items)]
        return encode_mixed(inputs, lambda paired: bind(paired, *options))

    def decode(self, ids: Iterable[int], skip_special_tokens: bool = True) -> str:
        """Decode ids to text. Ids that are not in the vocabulary are skipped.

        >>> tokenizer = Tokenizer.from_pretrained("google-bert/bert-base-uncased")
        >>> tokenizer.decode([101, 1996, 10401, 102])
        'the tide'
        """
        tok = self._tables.engine.tok
        return tok.decode(ids, skip_special_tokens=skip_special_tokens, unknown_ids="skip")

    def decode_batch(
        self, sequences: Iterable[Iterable[int]], skip_special_tokens: bool = True
    ) -> list[str]:
        """`decode` of each row."""
        decode = self._tables.engine.tok.decode_batch
        return decode(sequences, skip_special_tokens=skip_special_tokens, unknown_ids="skip")

    async def async_encode(
        self,
        sequence: Input,
        pair: Input | None = None,
        is_pretokenized: bool = False,
        add_special_tokens: bool = True,
    ) -> Encoding:
        """Run `encode` on another thread."""
        return await _in_thread(self.encode, sequence, pair, is_pretokenized, add_special_tokens)

    async def async_encode_batch(
        self, input: Iterable[Row], is_pretokenized: bool = False, add_special_tokens: bool = True
    ) -> list[Encoding]:
        """Run `encode_batch` on another thread."""
        return await _in_thread(self.encode_batch, input, is_pretokenized, add_special_tokens)

    async def async_encode_batch_fast(
        self, input: Iterable[Row], is_pretokenized: bool = False, add_special_tokens: bool = True
    ) -> list[Encoding]:
        """Run `encode_batch_fast` on another thread."""
        return await _in_thread(self.encode_batch_fast, input, is_pretokenized, add_special_tokens)

    async def async_decode_batch(
        self, sequences: Iterable[Iterable[int]], skip_special_tokens: bool = True
    ) -> list[str]:
        """Run `decode_batch` on another thread."""
        return await _in_thread(self.decode_batch, sequences, skip_special_tokens)

    def add_tokens(self, tokens: Iterable[str | AddedToken]) -> int:
        """Add tokens, and return how many were new or got new rules.

        >>> tokenizer = Tokenizer.from_pretrained("google-bert/bert-base-uncased")
        >>> tokenizer.add_tokens(["spindrift"]), tokenizer.token_to_id("spindrift")
        (1, 30522)
        """
        return self._add(tokens, False)

    def add_special_tokens(self, tokens: Iterable[str | AddedToken]) -> int:
        """Add tokens that `decode` can skip. Returns how many were new or got new rules."""
        return self._add(tokens, True)

    def _add(self, tokens: Iterable[str | AddedToken], special: bool) -> int:
        added, changed = dict(self._added), []
        for number, token in enumerate(as_items(tokens, "tokens")):
            token = AddedToken(token) if isinstance(token, str) else token
            if not hasattr(token, "single_word"):
                kind = type(token).__name__
                raise TypeError(f"row {number} of tokens must be a str or AddedToken, not {kind}")
            if special:
                token.special = True
            earlier = added.get(token.content)
            if (new := described(token, earlier.id if earlier else 0)) != earlier and new.content:
                added[new.content] = new
                changed.append(new)
        if changed:
            tables = self._tables
            description = with_added(tables.spec, changed, tables.sizes[0])
            # As in `tokenizers`, a special token stays special in the spec, but the listing shows
            # the flags that it was last added with.
            self._added = {
                token.content: described(added[token.content], token.id)
                for token in description.added_tokens
            }
            self._tables = Tables(description, tables.post_processor, tables)
        return len(changed)

    def get_added_tokens_decoder(self) -> dict[int, AddedToken]:
        """The added tokens by id."""
        return {
            token.id: AddedToken(token.content, *(getattr(token, name) for name in FLAGS))
            for token in self._added.values()
        }

    def get_vocab(self, with_added_tokens: bool = True) -> dict[str, int]:
        """Every token's id."""
        if with_added_tokens:
            return dict(self._tables.vocabulary.ids)
        return Vocabulary(spec.Spec(model=self._tables.spec.model)).ids

    def get_vocab_size(self, with_added_tokens: bool = True) -> int:
        """How many tokens there are."""
        return self._tables.sizes[bool(with_added_tokens)]

    def token_to_id(self, token: str) -> int | None:
        """The id of a token, or None."""
        check_text("token", token)
        return self._tables.vocabulary.id(token)

    def id_to_token(self, id: int) -> str | None:
        """The token of an id, or None."""
        id, tables = integer("id", id, 0), self._tables
        return tables.added_names[id] if id in tables.added_names else tables.vocabulary.token(id)

    @property
    def model(self) -> Any:
        """The model's settings, such as `continuing_subword_prefix`. Read-only."""
        fields = msgspec.json.decode(self._document["model"], type=dict[str, msgspec.Raw])
        names = [name for name in fields if name not in ("vocab", "merges")]
        view = msgspec.defstruct(type(self._tables.spec.model).__name__, names, frozen=True)
        return view(*(msgspec.json.decode(fields[name]) for name in names))

    def num_special_tokens_to_add(self, is_pair: bool) -> int:
        """How many tokens the post-processor adds to a text or to a pair."""
        return self._tables.engine.layout(bool(is_pair), True).added_count


def _refuse(name: str, *_: object) -> NoReturn:
    raise AttributeError(
        f"piecemill.compat.Tokenizer does not support `{name}`: it runs a finished tokenizer. "
        "Build or change one with `tokenizers`, and pass its `to_str()` to `from_str`"
    )


# Setting a stage would otherwise succeed and change nothing.
for _name in _UNSUPPORTED:
    setattr(Tokenizer, _name, property(partial(_refuse, _name), partial(_refuse, _name)))


async def _in_thread(method: Callable[..., _Result], *arguments: object) -> _Result:
    import asyncio

    return await asyncio.to_thread(method, *arguments)

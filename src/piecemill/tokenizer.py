"""The public tokenizer. It documents each call, and hands it on."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from piecemill.base.arguments import flag, integer
from piecemill.base.core import shortcut
from piecemill.calls import decoding, direct, encoding
from piecemill.calls.options import Options
from piecemill.calls.runtime import Backend, Runtime, normalize_all
from piecemill.calls.texts import as_tokens, check_text
from piecemill.display import ShownVocabulary
from piecemill.results import Encoding, Ragged
from piecemill.rows.engine import Compiled
from piecemill.rows.plan import Side
from piecemill.spec import Spec, controls

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray
    from typing_extensions import Unpack

    from piecemill.budgets.chunks import Chunk
    from piecemill.budgets.samples import Sample
    from piecemill.budgets.segments import Segment
    from piecemill.calls.decoding import Ids, UnknownIds
    from piecemill.calls.stream import DecodeStream
    from piecemill.rows.engine import Int32s, Int64s


class Tokenizer:
    """Turns text into ids and back. Made by `piecemill.load`.

    It is immutable and every option belongs to the call, so any number of threads can share it.

    Attributes:
        runtime: What piecemill's own features work on. It may change in any release.
    """

    # The shortcuts read `_state` straight from its slot.
    __slots__ = ("__dict__", "__weakref__", "_state")

    def __init__(
        self,
        source: Tokenizer | Spec,
        *,
        backend: Backend = "auto",
        threads: int | None = None,
        earlier: Runtime | Compiled | None = None,
    ):
        """`Subclass(tok)` shares the tables of a loaded tokenizer, and its back end and threads."""
        if isinstance(source, Tokenizer):
            earlier, spec = source.runtime, source.runtime.spec
            backend = earlier.backend if backend == "auto" else backend
            threads = earlier.threads if threads is None else threads
        elif isinstance(source, Spec):
            spec = source
        else:
            raise TypeError(
                f"a Tokenizer cannot be built from a {type(source).__name__}; use piecemill.load"
            )
        if isinstance(earlier, Compiled):
            vocabulary = ShownVocabulary(spec, check_file=earlier.check_file)
        else:
            vocabulary = ShownVocabulary(spec, earlier.vocabulary if earlier else None)
        self.runtime: Runtime = Runtime(vocabulary, backend, threads, earlier)
        self._asked_backend = backend
        self._state = direct.recent(self.runtime)

    @shortcut
    def encode(self, text: str, pair: str | None = None, **options: Unpack[Options]) -> list[int]:
        """The ids of a text, or of a pair of texts.

        Options, which every encoding call takes:
            add_special_tokens: Apply the model's template. Default True.
            bos, eos: True or False forces that one end, and never doubles it.
            parse_special: False, the default, keeps "</s>" in a text as plain text. True reads
                special tokens in the text, and a set of strings reads only those.
            max_length: Cut to this many ids, special tokens included.
            truncation: For pairs: "longest_first", "only_first" or "only_second".
            truncation_side: "right" or "left". By default the model's setting, else "right".
        """
        return encoding.encode(self.runtime, text, pair, options)

    @shortcut
    def encode_array(
        self, text: str, pair: str | None = None, **options: Unpack[Options]
    ) -> Int32s:
        """As `encode`, but an int32 array, which is cheaper for long texts."""
        return encoding.encode_array(self.runtime, text, pair, options)

    @shortcut
    def encode_with_offsets(
        self, text: str, pair: str | None = None, **options: Unpack[Options]
    ) -> Encoding:
        """As `encode`, with each token's place in the text."""
        return encoding.with_offsets(self.runtime, text, pair, options)

    @shortcut
    def encode_batch(
        self, texts: Iterable[str], pairs: Iterable[str] | None = None, **options: Unpack[Options]
    ) -> Ragged:
        """The ids of many texts, on all threads.

        `texts` is any iterable of `str`, or a NumPy, pandas, Polars or Arrow string column. One
        `str` with many `pairs` is paired with each.
        """
        return encoding.ragged(self.runtime, texts, pairs, options)

    @shortcut
    def __call__(
        self,
        texts: Iterable[str],
        pairs: Iterable[str] | None = None,
        *,
        padding_side: Side | None = None,
        pad_to: int | None = None,
        pad_to_multiple_of: int | None = None,
        pad_id: int | None = None,
        dtype: DTypeLike = "int64",
        return_offsets: bool = False,
        **options: Unpack[Options],
    ) -> dict[str, NDArray[Any]]:
        """A model's input: `input_ids`, `attention_mask` and, where used, `token_type_ids`.

        Rows are padded to the longest, and to at least `pad_to`, with the model's pad token, else
        its EOS, else 0. `dtype` is int64 or int32. `return_offsets` adds `offset_mapping`.
        `padding_side` is by default the model's setting, else "right".
        """
        shape = (padding_side, pad_to, pad_to_multiple_of, pad_id, dtype, return_offsets)
        return encoding.padded(self.runtime, texts, pairs, shape, options)

    @shortcut
    def count(self, text: str, *, parse_special: bool | Iterable[str] = False) -> int:
        """How many ids a text has, with no special tokens added."""
        return encoding.count(self.runtime, text, parse_special)

    @shortcut
    def count_batch(
        self, texts: Iterable[str], *, parse_special: bool | Iterable[str] = False
    ) -> Int64s:
        """`count` of each text, as an int64 array."""
        return encoding.count_batch(self.runtime, texts, parse_special)

    @shortcut
    def decode(
        self, ids: Ids, *, skip_special_tokens: bool = True, unknown_ids: UnknownIds = "raise"
    ) -> str:
        """The text of a list or array of ids.

        `unknown_ids="skip"` leaves out ids that the vocabulary lacks, such as labels of -100.
        """
        method = self.runtime.decoder.decode
        return decoding.decoded(self.runtime, method, skip_special_tokens, unknown_ids, ids)

    @shortcut
    def decode_bytes(
        self, ids: Ids, *, skip_special_tokens: bool = True, unknown_ids: UnknownIds = "raise"
    ) -> bytes:
        """As `decode`, in UTF-8, with the bytes of partial characters kept."""
        method = self.runtime.decoder.decode_bytes
        return decoding.decoded(self.runtime, method, skip_special_tokens, unknown_ids, ids)

    @shortcut
    def decode_batch(
        self,
        rows: Iterable[Ids],
        *,
        skip_special_tokens: bool = True,
        unknown_ids: UnknownIds = "raise",
    ) -> list[str]:
        """`decode` of each row of a list, a 2-D array or a `Ragged`."""
        return decoding.decode_batch(self.runtime, rows, skip_special_tokens, unknown_ids)

    @shortcut
    def decode_stream(
        self,
        prompt_ids: Ids = (),
        stop: str | Iterable[str] | None = None,
        *,
        skip_special_tokens: bool = True,
        unknown_ids: UnknownIds = "raise",
    ) -> DecodeStream:
        """A decoder that takes the ids after `prompt_ids` as they come, and returns only new text.

        The text ends before the first of the `stop` strings.
        """
        options = stop, skip_special_tokens, unknown_ids
        return decoding.decode_stream(self.runtime, prompt_ids, *options)

    def truncate(self, text: str, max_tokens: int, side: Side = "right") -> str:
        """The longest slice that stops at a token boundary and whose own `count` fits.

        `side` is the end that is cut off.
        """
        from piecemill.budgets.truncation import truncate

        return truncate(self.runtime, text, max_tokens, side)

    def chunk(self, text: str, max_tokens: int, overlap: int = 0) -> list[Chunk]:
        """Slices whose own `count` fits, and which together cover all but whitespace.

        Each ends at the best boundary in the second half of the budget: paragraph, sentence,
        line, then word. A heading stays with what follows it, and a list item, table row or code
        block that fits stays whole. Neighbours share up to `overlap` tokens.
        """
        from piecemill.budgets.chunks import chunk

        return chunk(self.runtime, text, max_tokens, overlap)

    def chunk_batch(
        self, texts: Iterable[str], max_tokens: int, overlap: int = 0
    ) -> list[list[Chunk]]:
        """`chunk` of each text, tokenized on all threads."""
        from piecemill.budgets.chunks import chunk_batch

        return chunk_batch(self.runtime, texts, max_tokens, overlap)

    def encode_segments(
        self,
        segments: Iterable[Segment],
        *,
        add_special_tokens: bool = True,
        bos: bool | None = None,
        eos: bool | None = None,
    ) -> Sample:
        """The segments encoded as one text, with a label and a loss scale for each id.

        A token that straddles two segments takes the later one's weight. What the template puts
        in front has weight 0, and what it puts behind has the last segment's.
        """
        from piecemill.budgets.segments import encode_segments

        return encode_segments(
            self.runtime, segments, add_special_tokens=add_special_tokens, bos=bos, eos=eos
        )

    def render_chat(self, messages: Iterable[Any], **options: Any) -> str:
        """The text that the chat template makes of messages, as in transformers.

        Options: `tools`, `documents`, `add_generation_prompt`, `continue_final_message`,
        `chat_template`, and any variable of the template, such as `enable_thinking`.
        """
        from piecemill.chat.calls import render_chat

        return render_chat(self.runtime, messages, options)

    def encode_chat(
        self,
        messages: Iterable[Any],
        *,
        parse_special: bool | Iterable[str] = False,
        **options: Any,
    ) -> list[int]:
        """The ids of `render_chat`'s text. No user, tool or document can make a control id.

        `parse_special` allows more, as in `encode`. True gives transformers' ids for any input.
        """
        from piecemill.chat.calls import encode_chat

        return encode_chat(self.runtime, messages, parse_special, options)

    def chat_sample(
        self,
        messages: Iterable[Any],
        *,
        parse_special: bool | Iterable[str] = False,
        **options: Any,
    ) -> Sample:
        """`encode_chat`'s ids, labelled from each generation prompt to the end of that turn."""
        from piecemill.chat.calls import chat_sample

        return chat_sample(self.runtime, messages, parse_special, options)

    def windows(
        self,
        text: str,
        pair: str | None = None,
        *,
        max_length: int,
        stride: int = 0,
        **options: Any,
    ) -> list[Encoding]:
        """Every token, in windows of `max_length` ids that share `stride` tokens.

        Each has the template round it and offsets into the original. Options are `encode`'s.
        """
        from piecemill.budgets.windows import windows

        return windows(self.runtime, text, pair, max_length, stride, **options)

    def sample(
        self,
        text: str,
        *,
        alpha: float = 0.1,
        dropout: float = 0.1,
        seed: int | None = None,
        **options: Unpack[Options],
    ) -> list[int]:
        """As `encode`, but cut at random, for subword regularisation. A seed fixes the result.

        Unigram draws a segmentation in proportion to its probability to the power `alpha`.
        BPE passes over each merge with the chance `dropout`, as the home library does.
        """
        from piecemill.calls.sampling import sample

        return sample(self.runtime, text, alpha, dropout, seed, options)

    def nbest(self, text: str, n: int, **options: Unpack[Options]) -> list[list[int]]:
        """A Unigram model's `n` likeliest segmentations, or all if fewer. `encode`'s is first."""
        from piecemill.calls.sampling import nbest

        return nbest(self.runtime, text, n, options)

    def token_to_id(self, token: str) -> int | None:
        """The id of a vocabulary entry, or None."""
        check_text("token", token)
        return self.runtime.vocabulary.id(token)

    def id_to_token(self, id: int) -> str | None:
        """The vocabulary entry of an id, or None."""
        return self.runtime.vocabulary.token(id if type(id) is int else integer("id", id, -(2**63)))

    @property
    def vocab(self) -> Mapping[str, int]:
        """Every token's id, added tokens included. Read-only."""
        return MappingProxyType(self.runtime.vocabulary.ids)

    @property
    def token_bytes(self) -> tuple[bytes, ...]:
        """By id, the bytes that each token adds in the middle of a text: `b" the"` for "▁the"."""
        return self.runtime.token_bytes

    @property
    def control_ids(self) -> tuple[int, ...]:
        """The ids of the control tokens, which no text makes unless a call asks."""
        return tuple(
            sorted({token.id for token in self.runtime.spec.added_tokens if token.special})
        )

    @property
    def vocab_size(self) -> int:
        """One more than the highest id."""
        return self.runtime.vocabulary.size

    @property
    def bos_id(self) -> int | None:
        """The id that opens a text, or None."""
        return self.runtime.spec.roles.bos

    @property
    def eos_id(self) -> int | None:
        """The id that closes a text, or None."""
        return self.runtime.spec.roles.eos

    @property
    def pad_id(self) -> int | None:
        """The padding id, or None."""
        return self.runtime.spec.roles.pad

    @property
    def unk_id(self) -> int | None:
        """The id of unknown text, or None."""
        return self.runtime.spec.roles.unk

    @property
    def model_max_length(self) -> int | None:
        """The limit in the model's configuration, to pass as `max_length`, or None."""
        return self.runtime.spec.model_max_length

    @property
    def padding_side(self) -> Side:
        """The end that is padded unless a call says otherwise."""
        return self.runtime.spec.padding_side

    @property
    def truncation_side(self) -> Side:
        """The end that `max_length` cuts unless a call says otherwise."""
        return self.runtime.spec.truncation_side

    @property
    def chat_template(self) -> str | dict[str, str] | None:
        """The model's chat template, or None. Several come as a dict, by name."""
        return self.runtime.spec.chat_template

    @property
    def backend(self) -> str:
        """Which engine runs: "native" or "python"."""
        return self.runtime.backend

    def with_tokens(self, tokens: Iterable[str], special: bool = False) -> Tokenizer:
        """A new tokenizer that also has these tokens. Existing ids stay as they are."""
        special, texts = flag("special", special), as_tokens(tokens)
        return self._with_spec(controls.with_tokens(self.runtime.spec, texts, special))

    def with_eos(self, token: str) -> Tokenizer:
        """A new tokenizer whose EOS is this token. `eos=True` then puts it behind a text."""
        check_text("token", token)
        return self._with_spec(controls.with_eos(self.runtime.spec, token))

    def _with_spec(self, spec: Spec) -> Tokenizer:
        runtime = self.runtime
        changed = _new(type(self), spec, runtime.backend, runtime.threads, runtime)
        vars(changed).update(self._subclass_state())
        return changed

    def _subclass_state(self) -> dict[str, Any]:
        if type(self) is Tokenizer:
            return {}
        ours = ("runtime", "_asked_backend")
        return {name: value for name, value in vars(self).items() if name not in ours}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a `tokenizer.json`, or a folder that `AutoTokenizer` opens, whole or not at all."""
        from piecemill.formats.writer import save

        save(self.runtime.spec, path, normalize_all)

    def compile(self, path: str | os.PathLike[str]) -> None:
        """Write the built tables as one file, whole or not at all, by custom `NAME.mill`.

        `load` maps it at once, processes share its memory, and the C library reads it.
        """
        from piecemill.calls.compiling import compile_to

        compile_to(self.runtime, path)

    def __reduce__(self) -> tuple[Any, ...]:
        from piecemill.formats import pickled

        arguments = pickled.dump(self.runtime.spec), self._asked_backend, self.runtime.threads
        if type(self) is Tokenizer:
            return _unpickle, arguments
        return _unpickle, (*arguments, type(self)), self._subclass_state()

    def __copy__(self) -> Tokenizer:
        return self

    def __deepcopy__(self, memo: object) -> Tokenizer:
        return self

    def __repr__(self) -> str:
        kind = type(self.runtime.spec.model).__name__
        return f"Tokenizer({kind}, vocab_size={self.vocab_size}, backend={self.runtime.backend!r})"


def _new(
    kind: type[Tokenizer],
    spec: Spec,
    backend: Backend,
    threads: int | None,
    earlier: Runtime | None,
) -> Tokenizer:
    """As pickle does, this leaves out a subclass's `__init__`, whose arguments are unknown."""
    tok = kind.__new__(kind)
    Tokenizer.__init__(tok, spec, backend=backend, threads=threads, earlier=earlier)
    return tok


def _unpickle(
    data: bytes, backend: Backend, threads: int | None, kind: type[Tokenizer] = Tokenizer
) -> Tokenizer:
    """Stored pickles name this function, so it keeps its name and its module."""
    from piecemill.formats import pickled

    return _new(kind, pickled.load(data), backend, threads, None)

"""The public tokenizer: validation and results, over either engine."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from piecemill import limits
from piecemill.decoding import Decoding
from piecemill.engine import Encoder, Engine, Plan, Side
from piecemill.native import find_core
from piecemill.options import Options, choice, flag, integer, make_padding, make_plan
from piecemill.results import Encoding, Ragged
from piecemill.spec import AddedToken, Spec
from piecemill.spec.added import with_added
from piecemill.spec.check import check
from piecemill.spec.controls import with_controls
from piecemill.texts import as_batch, as_rows, explain
from piecemill.vocabulary import Vocabulary

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray
    from typing_extensions import Unpack

    from piecemill.budgets.chunks import Chunk
    from piecemill.budgets.samples import Sample
    from piecemill.budgets.segments import Segment
    from piecemill.engine import Int32s, Int64s

Backend = Literal["auto", "native", "python"]


def check_engine_options(backend: Backend, threads: int | None) -> None:
    """Validate the options that choose and size an engine."""
    choice("backend", backend, ("auto", "native", "python"))
    if threads is not None:
        integer("threads", threads, 1, limits.THREADS)


def _build_engine(spec: Spec, backend: Backend, threads: int | None) -> tuple[Engine, Backend]:
    if backend != "python" and (find_core() or backend == "native"):
        from piecemill.native.engine import NativeEngine

        return NativeEngine(spec, threads), "native"
    if backend == "auto":
        message = "piecemill's compiled core cannot be imported; using the far slower reference"
        warnings.warn(message, RuntimeWarning, stacklevel=4)
    from piecemill.reference.encoder import ReferenceEngine

    return ReferenceEngine(spec), "python"


def _bind(engine: Engine, spec: Spec, paired: bool, /, **options: Any) -> tuple[Encoder, Plan]:
    plan = make_plan(spec, paired, **options)
    return engine.encoder(plan), plan


class Tokenizer(Decoding):
    """Turns text into ids and back. Made by `piecemill.load`.

    It is immutable and every option belongs to the call, so any number of threads can share it.
    """

    def __init__(self, spec: Spec, *, backend: Backend = "auto", threads: int | None = None):
        check_engine_options(backend, threads)
        check(spec)
        self._spec, self._threads, self._asked_backend = spec, threads, backend
        self._engine, self._backend = _build_engine(spec, backend, threads)
        self._vocabulary = Vocabulary(spec)
        self._cached_bind = lru_cache(256, typed=True)(partial(_bind, self._engine, spec))
        self._cached_padding = lru_cache(64, typed=True)(partial(make_padding, spec))
        if self._backend == "native":
            # The shortcuts fall back on a twin, as a cycle through this object would keep its
            # tables until the next garbage collection.
            twin = object.__new__(type(self))
            vars(twin).update(vars(self))
            for name in ("encode", "encode_array", "count"):
                setattr(self, name, find_core().shortcut(name, twin._bound, getattr(twin, name)))

    def _bound(self, paired: bool, options: Mapping[str, Any]) -> tuple[Encoder, Plan]:
        """The encoder and plan for a call's options."""
        try:
            return self._cached_bind(paired, **options)
        except TypeError:
            pass  # A set of special tokens is not hashable, and a real fault comes up again.
        if isinstance(named := options.get("parse_special"), set):
            return self._bound(paired, {**options, "parse_special": frozenset(named)})
        return _bind(self._engine, self._spec, paired, **options)

    def _one(self, method: Callable[[str, str | None], Any], text: str, pair: str | None) -> Any:
        try:
            return method(text, pair)
        except (TypeError, UnicodeError):
            explain(text=text, pair=pair)
            raise

    def _many(self, method: Callable[..., Any], texts: object, pairs: object, *more: Any) -> Any:
        first, second = as_batch(texts, pairs, self._backend == "native")
        try:
            return method(first, second, *more)
        except (TypeError, UnicodeError):
            explain(texts=first, pairs=second)
            raise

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
        ids: list[int] = self._one(self._bound(pair is not None, options)[0].encode, text, pair)
        return ids

    def encode_array(
        self, text: str, pair: str | None = None, **options: Unpack[Options]
    ) -> Int32s:
        """As `encode`, but an int32 array, which is cheaper for long texts."""
        ids: Int32s = self._one(self._bound(pair is not None, options)[0].encode_array, text, pair)
        return ids

    def encode_with_offsets(
        self, text: str, pair: str | None = None, **options: Unpack[Options]
    ) -> Encoding:
        """As `encode`, with each token's place in the text."""
        encoder, plan = self._bound(pair is not None, options)
        return Encoding(self._one(encoder.encode_aligned, text, pair), plan.slots, self._vocabulary)

    def encode_batch(
        self, texts: Iterable[str], pairs: Iterable[str] | None = None, **options: Unpack[Options]
    ) -> Ragged:
        """The ids of many texts, on all threads.

        `texts` is any iterable of `str`, or a NumPy, pandas, Polars or Arrow string column. One
        `str` with many `pairs` is paired with each.
        """
        encoder, _ = self._bound(pairs is not None, options)
        return Ragged(*self._many(encoder.encode_rows, texts, pairs, False)[:2])

    def __call__(
        self,
        texts: Iterable[str],
        pairs: Iterable[str] | None = None,
        *,
        padding_side: Side | None = None,
        pad_to: int | None = None,
        pad_to_multiple_of: int | None = None,
        pad_id: int | None = None,
        dtype: DTypeLike = np.int64,
        return_offsets: bool = False,
        **options: Unpack[Options],
    ) -> dict[str, NDArray[Any]]:
        """A model's input: `input_ids`, `attention_mask` and, where used, `token_type_ids`.

        Rows are padded to the longest, and to at least `pad_to`, with the model's pad token, else
        its EOS, else 0. `dtype` is int64 or int32. `return_offsets` adds `offset_mapping`.
        `padding_side` is by default the model's setting, else "right".
        """
        encoder, _ = self._bound(pairs is not None, options)
        shape: Any = (padding_side, pad_to, pad_to_multiple_of, pad_id, dtype, return_offsets)
        try:
            padding = self._cached_padding(*shape)
        except TypeError:
            padding = make_padding(self._spec, *shape)
        arrays: dict[str, NDArray[Any]] = self._many(encoder.encode_padded, texts, pairs, padding)
        if (names := self._spec.model_input_names) is not None and "attention_mask" not in names:
            del arrays["attention_mask"]
        return arrays

    def count(self, text: str, *, parse_special: bool | Iterable[str] = False) -> int:
        """How many ids a text has, with no special tokens added."""
        try:
            return self._bound(False, {"parse_special": parse_special})[0].count(text)
        except (TypeError, UnicodeError):
            explain(text=text)
            raise

    def count_batch(
        self, texts: Iterable[str], *, parse_special: bool | Iterable[str] = False
    ) -> Int64s:
        """`count` of each text, as an int64 array."""
        encoder, _ = self._bound(False, {"parse_special": parse_special})
        counts: Int64s = self._many(lambda rows, _: encoder.count_rows(rows), texts, None)
        return counts

    def truncate(self, text: str, max_tokens: int, side: Side = "right") -> str:
        """The longest slice that stops at a token boundary and whose own `count` fits.

        `side` is the end that is cut off.
        """
        from piecemill.budgets.truncation import truncate

        return truncate(self, text, max_tokens, side)

    def chunk(self, text: str, max_tokens: int, overlap: int = 0) -> list[Chunk]:
        """Slices whose own `count` fits, and which together cover all but whitespace.

        Each ends at the best boundary in the second half of the budget: paragraph, sentence,
        line, then word. Neighbours share up to `overlap` tokens.
        """
        from piecemill.budgets.chunks import chunk

        return chunk(self, text, max_tokens, overlap)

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
            self, segments, add_special_tokens=add_special_tokens, bos=bos, eos=eos
        )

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

        return windows(self, text, pair, max_length, stride, **options)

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
        BPE passes over each possible merge, at each step, with the chance `dropout`.
        """
        from piecemill.sampling import sample

        return sample(self, text, alpha, dropout, seed, options)

    def nbest(self, text: str, n: int, **options: Unpack[Options]) -> list[list[int]]:
        """A Unigram model's `n` likeliest segmentations, or all if fewer. `encode`'s is first."""
        from piecemill.sampling import nbest

        return nbest(self, text, n, options)

    @property
    def bos_id(self) -> int | None:
        """The id that opens a text, or None."""
        return self._spec.roles.bos

    @property
    def eos_id(self) -> int | None:
        """The id that closes a text, or None."""
        return self._spec.roles.eos

    @property
    def pad_id(self) -> int | None:
        """The padding id, or None."""
        return self._spec.roles.pad

    @property
    def unk_id(self) -> int | None:
        """The id of unknown text, or None."""
        return self._spec.roles.unk

    @property
    def model_max_length(self) -> int | None:
        """The limit in the model's configuration, to pass as `max_length`, or None."""
        return self._spec.model_max_length

    @property
    def padding_side(self) -> Side:
        """The end that is padded unless a call says otherwise."""
        return self._spec.padding_side

    @property
    def truncation_side(self) -> Side:
        """The end that `max_length` cuts unless a call says otherwise."""
        return self._spec.truncation_side

    @property
    def chat_template(self) -> str | dict[str, str] | None:
        """The model's chat template, or None. Several come as a dict, by name."""
        return self._spec.chat_template

    @property
    def backend(self) -> str:
        """Which engine runs: "native" or "python"."""
        return self._backend

    def with_tokens(self, tokens: Iterable[str], special: bool = False) -> Tokenizer:
        """A new tokenizer that also has these tokens. Existing ids stay as they are."""
        special = flag("special", special)
        rows = as_rows("tokens", tokens, native=False)
        explain(tokens=rows)
        if "" in rows:
            raise ValueError(f"row {rows.index('')} of tokens is empty")
        have = {token.content for token in self._spec.added_tokens if token.skipped >= special}
        new = [
            AddedToken(0, text, normalized=not special, special=special)
            for text in rows
            if text not in have
        ]
        spec = with_controls(with_added(self._spec, new))
        return Tokenizer(spec, backend=self._backend, threads=self._threads)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a `tokenizer.json`, or a folder that `AutoTokenizer` opens, whole or not at all."""
        from piecemill.formats.writer import save

        save(self._spec, path)

    def __reduce__(self) -> tuple[Any, ...]:
        from piecemill.formats import pickled

        return _unpickle, (pickled.dump(self._spec), self._asked_backend, self._threads)

    def __copy__(self) -> Tokenizer:
        return self

    def __deepcopy__(self, memo: object) -> Tokenizer:
        return self

    def __repr__(self) -> str:
        kind = type(self._spec.model).__name__
        return f"Tokenizer({kind}, vocab_size={self.vocab_size}, backend={self._backend!r})"


def _unpickle(data: bytes, backend: Backend, threads: int | None) -> Tokenizer:
    """Stored pickles name this function, so it keeps its name and its module."""
    from piecemill.formats import pickled

    return Tokenizer(pickled.load(data), backend=backend, threads=threads)

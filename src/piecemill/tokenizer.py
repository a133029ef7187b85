"""The public tokenizer. Each method documents a call and delegates it to the feature's package."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal

from piecemill.base.arguments import flag, integer
from piecemill.calls import decoding, encoding, fast_paths
from piecemill.calls.fast_paths import fast_path
from piecemill.calls.options import Options, PaddingOptions, ParseSpecial, explaining_options
from piecemill.calls.runtime import Backend, Runtime, normalize_all
from piecemill.calls.texts import as_tokens, check_text
from piecemill.chat.options import ChatOptions
from piecemill.display import ShownVocabulary
from piecemill.pickles import restore
from piecemill.results import Encoding, Ragged
from piecemill.rows.engine import Compiled
from piecemill.rows.plan import Side, Truncation
from piecemill.spec import Spec, controls

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

    from piecemill.budgets.chunks import Chunk
    from piecemill.budgets.samples import Sample
    from piecemill.budgets.segments import Segment
    from piecemill.calls.decoding import Ids, UnknownIds
    from piecemill.calls.stream import DecodeStream
    from piecemill.rows.engine import Int32s, Int64s


class Tokenizer:
    """Turns text into ids and back. Get one from `piecemill.load`.

    It is immutable, and every option belongs to a call, so any number of threads can share it.
    To subclass it, pass a loaded tokenizer to the constructor, and the two share tables:

    >>> import piecemill
    >>> class Query(piecemill.Tokenizer):
    ...     def encode(self, text, **options):
    ...         return super().encode("query: " + text, **options)
    >>> Query(piecemill.load("openai-community/gpt2")).encode("tides")
    [22766, 25, 46128]

    Args:
        source: A loaded tokenizer.
        backend: As for `load`. By default, that of `source`.
        threads: As for `load`. By default, that of `source`.

    Attributes:
        runtime: The internal state that piecemill's features use. It may change in any release.
    """

    # The fast paths read `_state` straight from its slot.
    __slots__ = ("__dict__", "__weakref__", "_state")

    def __init__(
        self, source: Tokenizer | Spec, *, backend: Backend = "auto", threads: int | None = None
    ):
        if isinstance(source, Tokenizer):
            shared = source.runtime
            backend = shared.backend if backend == "auto" else backend
            self._set_up(
                shared.spec, backend, shared.threads if threads is None else threads, shared
            )
        elif isinstance(source, Spec):
            self._set_up(source, backend, threads, None)
        else:
            raise TypeError(
                f"a Tokenizer cannot be built from a {type(source).__name__}; use piecemill.load"
            )

    def _set_up(
        self, spec: Spec, backend: Backend, threads: int | None, shared: Runtime | Compiled | None
    ) -> None:
        if isinstance(shared, Compiled):
            vocabulary = ShownVocabulary(spec, check_file=shared.check_file)
        else:
            vocabulary = ShownVocabulary(spec, shared.vocabulary if shared else None)
        self.runtime: Runtime = Runtime(vocabulary, backend, threads, shared)
        self._asked_backend = backend
        self._state = fast_paths.recent_calls(self.runtime)

    @fast_path(fast_paths.prepare_encode)
    def encode(
        self,
        text: str,
        pair: str | None = None,
        *,
        add_special_tokens: bool = True,
        bos: bool | None = None,
        eos: bool | None = None,
        parse_special: ParseSpecial = False,
        max_length: int | None = None,
        truncation: Truncation = "longest_first",
        truncation_side: Side | None = None,
    ) -> list[int]:
        """The ids of a text, or of a pair of texts.

        >>> import piecemill
        >>> tok = piecemill.load("google-bert/bert-base-uncased")
        >>> tok.encode("Hello world")
        [101, 7592, 2088, 102]
        >>> tok.encode("Hello world", add_special_tokens=False, max_length=1)
        [7592]

        Args:
            add_special_tokens: Add the model's special tokens, such as `[CLS]` and `[SEP]`.
            bos: True or False adds or omits the BOS token, whatever the model does by default.
                True never doubles the token, and is a ValueError if the model has none.
            eos: The same for the EOS token.
            parse_special: By default, a control token's spelling in the text, such as "</s>",
                is encoded as plain text. True recognises all control tokens, as `tokenizers` does,
                and a set of strings recognises only those tokens.
            max_length: Truncate to this many ids, special tokens included.
            truncation: Which text of a pair is truncated: "longest_first", "only_first" or
                "only_second".
            truncation_side: The end that is cut off, "right" or "left". By default, the model's.
        """
        options = Options(
            add_special_tokens, bos, eos, parse_special, max_length, truncation, truncation_side
        )
        return encoding.encode(self.runtime, text, pair, options)

    @fast_path(fast_paths.prepare_array)
    def encode_array(
        self,
        text: str,
        pair: str | None = None,
        *,
        add_special_tokens: bool = True,
        bos: bool | None = None,
        eos: bool | None = None,
        parse_special: ParseSpecial = False,
        max_length: int | None = None,
        truncation: Truncation = "longest_first",
        truncation_side: Side | None = None,
    ) -> Int32s:
        """Like `encode`, but returns an int32 array, which is faster for long texts.

        >>> import piecemill
        >>> tok = piecemill.load("google-bert/bert-base-uncased")
        >>> tok.encode_array("Hello world")
        array([ 101, 7592, 2088,  102], dtype=int32)
        """
        options = Options(
            add_special_tokens, bos, eos, parse_special, max_length, truncation, truncation_side
        )
        return encoding.encode_array(self.runtime, text, pair, options)

    @fast_path(fast_paths.prepare_offsets)
    def encode_with_offsets(
        self,
        text: str,
        pair: str | None = None,
        *,
        add_special_tokens: bool = True,
        bos: bool | None = None,
        eos: bool | None = None,
        parse_special: ParseSpecial = False,
        max_length: int | None = None,
        truncation: Truncation = "longest_first",
        truncation_side: Side | None = None,
    ) -> Encoding:
        """Like `encode`, but also gives each token's place in the text.

        >>> import piecemill
        >>> tok = piecemill.load("google-bert/bert-base-uncased")
        >>> encoding = tok.encode_with_offsets("Hello world")
        >>> encoding.tokens, encoding.offsets.tolist()
        (['[CLS]', 'hello', 'world', '[SEP]'], [[0, 0], [0, 5], [6, 11], [0, 0]])
        """
        options = Options(
            add_special_tokens, bos, eos, parse_special, max_length, truncation, truncation_side
        )
        return encoding.with_offsets(self.runtime, text, pair, options)

    @fast_path(fast_paths.prepare_batch)
    def encode_batch(
        self,
        texts: Iterable[str],
        pairs: Iterable[str] | None = None,
        *,
        add_special_tokens: bool = True,
        bos: bool | None = None,
        eos: bool | None = None,
        parse_special: ParseSpecial = False,
        max_length: int | None = None,
        truncation: Truncation = "longest_first",
        truncation_side: Side | None = None,
    ) -> Ragged:
        """The ids of many texts, without padding, encoded on all threads.

        `texts` is any iterable of `str`, or a NumPy, pandas, Polars or Arrow string column. One
        `str` is a batch of one, or, with many `pairs`, is paired with each of them and encoded only
        once. The keywords are those of `encode`.

        >>> import piecemill
        >>> tok = piecemill.load("google-bert/bert-base-uncased")
        >>> tok.encode_batch(["Hello world", "Hello"]).tolist()
        [[101, 7592, 2088, 102], [101, 7592, 102]]
        """
        options = Options(
            add_special_tokens, bos, eos, parse_special, max_length, truncation, truncation_side
        )
        return encoding.ragged(self.runtime, texts, pairs, options)

    @fast_path(fast_paths.prepare_padded)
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
        add_special_tokens: bool = True,
        bos: bool | None = None,
        eos: bool | None = None,
        parse_special: ParseSpecial = False,
        max_length: int | None = None,
        truncation: Truncation = "longest_first",
        truncation_side: Side | None = None,
    ) -> dict[str, NDArray[Any]]:
        """A model's input as padded arrays: `input_ids`, `attention_mask` and `token_type_ids`.

        Only the arrays that the model takes are returned. The texts and the other keywords are
        those of `encode_batch`.

        >>> import piecemill
        >>> tok = piecemill.load("google-bert/bert-base-uncased")
        >>> tok(["Hello world", "Hello"], max_length=512)["input_ids"].tolist()
        [[101, 7592, 2088, 102], [101, 7592, 102, 0]]

        Args:
            padding_side: "right" or "left". By default, the model's.
            pad_to: The minimum width. A longer row widens the arrays; only `max_length` truncates.
            pad_to_multiple_of: Round the width up to a multiple of this.
            pad_id: By default the model's padding token, or else its EOS token, or else 0.
            dtype: int64 or int32.
            return_offsets: Add `offset_mapping`, of shape rows × width × 2.
        """
        padding = PaddingOptions(
            padding_side, pad_to, pad_to_multiple_of, pad_id, dtype, return_offsets
        )
        options = Options(
            add_special_tokens, bos, eos, parse_special, max_length, truncation, truncation_side
        )
        return encoding.padded(self.runtime, texts, pairs, padding, options)

    @fast_path(fast_paths.prepare_count)
    def count(self, text: str, *, parse_special: ParseSpecial = False) -> int:
        """The number of tokens in a text, with no special tokens added.

        >>> import piecemill
        >>> tok = piecemill.load("google-bert/bert-base-uncased")
        >>> tok.count("Hello world")
        2
        """
        return encoding.count(self.runtime, text, parse_special)

    @fast_path(fast_paths.prepare_counts)
    def count_batch(self, texts: Iterable[str], *, parse_special: ParseSpecial = False) -> Int64s:
        """The `count` of each text, as an int64 array.

        >>> import piecemill
        >>> tok = piecemill.load("google-bert/bert-base-uncased")
        >>> tok.count_batch(["Hello world", "Hello"]).tolist()
        [2, 1]
        """
        return encoding.count_batch(self.runtime, texts, parse_special)

    @fast_path(fast_paths.prepare_decode)
    def decode(
        self, ids: Ids, *, skip_special_tokens: bool = True, unknown_ids: UnknownIds = "raise"
    ) -> str:
        """The text of a list or array of ids. An incomplete character becomes U+FFFD.

        >>> import piecemill
        >>> tok = piecemill.load("google-bert/bert-base-uncased")
        >>> tok.decode([101, 7592, 2088, 102])
        'hello world'
        >>> tok.decode([-100, 2088], unknown_ids="skip")
        'world'

        Args:
            skip_special_tokens: Leave out special tokens, such as `[CLS]`.
            unknown_ids: "raise" or "skip". Skip them to decode labels that contain -100, or the
                output of a model whose last layer is wider than its vocabulary.
        """
        method = self.runtime.decoder.decode
        return decoding.decoded(self.runtime, method, skip_special_tokens, unknown_ids, ids)

    @fast_path(fast_paths.prepare_bytes)
    def decode_bytes(
        self, ids: Ids, *, skip_special_tokens: bool = True, unknown_ids: UnknownIds = "raise"
    ) -> bytes:
        r"""Like `decode`, but returns UTF-8 and keeps the bytes of an incomplete character.

        >>> import piecemill
        >>> tok = piecemill.load("openai-community/gpt2")
        >>> tok.decode_bytes(tok.encode("🙂")[:1])
        b'\xf0\x9f'
        """
        method = self.runtime.decoder.decode_bytes
        return decoding.decoded(self.runtime, method, skip_special_tokens, unknown_ids, ids)

    @fast_path(fast_paths.prepare_decode_batch)
    def decode_batch(
        self,
        rows: Iterable[Ids],
        *,
        skip_special_tokens: bool = True,
        unknown_ids: UnknownIds = "raise",
    ) -> list[str]:
        """`decode` for each row of a list, a 2-D array or a `Ragged`.

        >>> import piecemill
        >>> tok = piecemill.load("google-bert/bert-base-uncased")
        >>> tok.decode_batch([[7592, 2088], [7592]])
        ['hello world', 'hello']
        """
        return decoding.decode_batch(self.runtime, rows, skip_special_tokens, unknown_ids)

    @fast_path(fast_paths.prepare_stream)
    def decode_stream(
        self,
        prompt_ids: Ids = (),
        stop: str | Iterable[str] | None = None,
        *,
        skip_special_tokens: bool = True,
        unknown_ids: UnknownIds = "raise",
    ) -> DecodeStream:
        """A decoder that takes ids as a model generates them, and returns only the new text.

        >>> import piecemill
        >>> tok = piecemill.load("openai-community/gpt2")
        >>> stream = tok.decode_stream(tok.encode("Hello"), stop=".")
        >>> [stream.step(id) for id in tok.encode(" there. Bye")], stream.stopped
        ([' there', '', ''], '.')

        Args:
            prompt_ids: The ids that come before. Their text is not returned.
            stop: One or more strings. The text ends just before the first of them to occur.
        """
        options = stop, skip_special_tokens, unknown_ids
        return decoding.decode_stream(self.runtime, prompt_ids, *options)

    def truncate(self, text: str, max_tokens: int, side: Side = "right") -> str:
        """The longest slice of a text that ends at a token boundary and whose `count` fits.

        `side` is the end that is cut off. A character is never split. If no whole token fits, the
        result is as many characters of the first token as fit. If not even one character fits, the
        call raises a ValueError.

        Only a little text past the cut is read. So inside a run of hundreds of digits or equal
        letters, the token boundaries may differ from those of the whole text.

        >>> import piecemill
        >>> tok = piecemill.load("openai-community/gpt2")
        >>> tok.truncate("The tide turns at six.", 3)
        'The tide turns'
        """
        from piecemill.budgets.truncation import truncate

        return truncate(self.runtime, text, max_tokens, side)

    def chunk(self, text: str, max_tokens: int, overlap: int = 0) -> list[Chunk]:
        """Split a text into slices of at most `max_tokens` tokens each, as `count` counts them.

        Together the slices cover everything but whitespace. Cuts prefer the end of a paragraph,
        then of a sentence, a line and a word. Simple rules recognise Markdown's headings, lists,
        tables and code blocks, as well as functions and HTML tags, and try to keep them together.
        That is a preference, not a guarantee. A chunk keeps its first line's indentation.

        Chunks are normally at least half full, but there is no minimum size. A chunk ends in
        whitespace only if it needs that to be half full. A character that alone has more than
        `max_tokens` tokens is a ValueError.

        >>> import piecemill
        >>> tok = piecemill.load("openai-community/gpt2")
        >>> [chunk.text for chunk in tok.chunk("The tide turns. We sail at six.", 6)]
        ['The tide turns.', 'We sail at six.']

        Args:
            overlap: The most tokens that neighbouring chunks share. The shared text starts at a
                word where possible. With an overlap above a third of `max_tokens`, chunks aim to
                fill at least a quarter of the remaining room with new text.
        """
        from piecemill.budgets.chunks import chunk

        return chunk(self.runtime, text, max_tokens, overlap)

    def chunk_batch(
        self, texts: Iterable[str], max_tokens: int, overlap: int = 0
    ) -> list[list[Chunk]]:
        """`chunk` for each text, tokenized on all threads.

        Choosing the cuts is Python code, so under the GIL one thread does that at a time while the
        others tokenize.

        >>> import piecemill
        >>> tok = piecemill.load("openai-community/gpt2")
        >>> [len(chunks) for chunks in tok.chunk_batch(["High tide. Low tide.", "Ebb."], 4)]
        [2, 1]
        """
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
        """Encode segments as one text, with a label and a loss scale for each id.

        A token that spans two segments takes the later one's weight. Special tokens that are added
        in front have weight 0, and those behind have the last segment's weight.

        >>> import piecemill
        >>> tok = piecemill.load("openai-community/gpt2")
        >>> segments = [piecemill.Segment("Hello", weight=0), piecemill.Segment(" world")]
        >>> tok.encode_segments(segments).labels
        [-100, 995]
        """
        from piecemill.budgets.segments import encode_segments

        return encode_segments(self.runtime, segments, Options(add_special_tokens, bos, eos))

    def render_chat(
        self,
        messages: Iterable[Any],
        *,
        tools: Iterable[Any] | None = None,
        documents: Iterable[Any] | None = None,
        add_generation_prompt: bool = False,
        continue_final_message: bool | str = False,
        chat_template: str | None = None,
        chat_template_kwargs: Mapping[str, Any] | None = None,
        adapt: bool = True,
        **variables: Any,
    ) -> str:
        r"""The text that the model's chat template makes of messages, as in transformers.

        >>> import piecemill
        >>> tok = piecemill.load("HuggingFaceTB/SmolLM2-135M-Instruct")
        >>> tok.render_chat([{"role": "system", "content": "Hi"}], add_generation_prompt=True)
        '<|im_start|>system\nHi<|im_end|>\n<|im_start|>assistant\n'

        Args:
            tools: JSON schemas. A tool may also be a function, if transformers is installed.
            documents: Dicts, for the templates that take them.
            add_generation_prompt: Open the assistant's next turn.
            continue_final_message: Leave the last message open: True, or the name of the field
                that the model is to continue.
            chat_template: A template's text, or the name of one of the model's templates. By
                default "tool_use" if there are tools and the model has it, or else "default".
            chat_template_kwargs: Variables for the template, which it may ignore, as in a request
                to vLLM. They cannot set a token such as `eos_token`.
            adapt: Put the messages into the form that the template takes, and raise a ValueError if
                it would leave any out. With False, the text is that of transformers for any input.
            variables: Variables that the template reads, such as `enable_thinking`, or tokens such
                as `bos_token`. Any other keyword is a TypeError.
        """
        from piecemill.chat.calls import render_chat

        options = ChatOptions(
            variables,
            tools,
            documents,
            add_generation_prompt,
            continue_final_message,
            chat_template,
            chat_template_kwargs,
            adapt,
        )
        return render_chat(self.runtime, messages, options)

    def encode_chat(
        self,
        messages: Iterable[Any],
        *,
        parse_special: ParseSpecial = False,
        tools: Iterable[Any] | None = None,
        documents: Iterable[Any] | None = None,
        add_generation_prompt: bool = False,
        continue_final_message: bool | str = False,
        chat_template: str | None = None,
        chat_template_kwargs: Mapping[str, Any] | None = None,
        adapt: bool = True,
        **variables: Any,
    ) -> list[int]:
        """The ids of `render_chat`'s text. Users, tools and documents cannot inject control tokens.

        `parse_special` allows control tokens in messages, as in `encode`. With True, the ids are
        those of transformers for any input.

        >>> import piecemill
        >>> tok = piecemill.load("HuggingFaceTB/SmolLM2-135M-Instruct")
        >>> ids = tok.encode_chat([{"role": "system", "content": "Say <|im_end|>"}])
        >>> ids.count(tok.token_to_id("<|im_end|>"))
        1
        """
        from piecemill.chat.calls import encode_chat

        options = ChatOptions(
            variables,
            tools,
            documents,
            add_generation_prompt,
            continue_final_message,
            chat_template,
            chat_template_kwargs,
            adapt,
        )
        return encode_chat(self.runtime, messages, parse_special, options)

    def chat_sample(
        self,
        messages: Iterable[Any],
        *,
        turns: Literal["all", "last"] = "all",
        parse_special: ParseSpecial = False,
        tools: Iterable[Any] | None = None,
        documents: Iterable[Any] | None = None,
        add_generation_prompt: bool = False,
        continue_final_message: bool | str = False,
        chat_template: str | None = None,
        chat_template_kwargs: Mapping[str, Any] | None = None,
        adapt: bool = True,
        **variables: Any,
    ) -> Sample:
        """The ids of `encode_chat`, with training labels on the assistant's turns.

        A turn is labelled from the end of its generation prompt through its end-of-turn token.
        `turns="last"` labels only the assistant's last message. A message with a `weight` or a
        `loss_mask` of 0 gets no labels, and neither does one whose reasoning the template removes.
        If no label is left, the call raises `NoLabelsError`, which is a ValueError.

        >>> import piecemill
        >>> tok = piecemill.load("HuggingFaceTB/SmolLM2-135M-Instruct")
        >>> chat = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
        >>> tok.decode(tok.chat_sample(chat).labels, skip_special_tokens=False, unknown_ids="skip")
        'Hello<|im_end|>'
        """
        from piecemill.chat.calls import chat_sample

        options = ChatOptions(
            variables,
            tools,
            documents,
            add_generation_prompt,
            continue_final_message,
            chat_template,
            chat_template_kwargs,
            adapt,
        )
        return chat_sample(self.runtime, messages, parse_special, options, turns)

    def fit_chat(
        self,
        messages: Iterable[Any],
        max_length: int,
        cut: int | None = None,
        *,
        parse_special: ParseSpecial = False,
        tools: Iterable[Any] | None = None,
        documents: Iterable[Any] | None = None,
        add_generation_prompt: bool = False,
        continue_final_message: bool | str = False,
        chat_template: str | None = None,
        chat_template_kwargs: Mapping[str, Any] | None = None,
        adapt: bool = True,
        **variables: Any,
    ) -> list[Any]:
        """The messages that fit in `max_length` tokens, as `encode_chat` counts with these options.

        The oldest turns are dropped whole. A turn runs from one user's message to the next, so a
        user speaks first and a tool call keeps its results. System messages and the last turn stay.
        If they are too long, the end of the text of the message at index `cut` is removed. Without
        `cut`, that is a ValueError. The messages given are not changed.

        >>> import piecemill
        >>> tok = piecemill.load("HuggingFaceTB/SmolLM2-135M-Instruct")
        >>> chat = [{"role": role, "content": "Go on."} for role in ("user", "assistant", "user")]
        >>> tok.fit_chat(chat, 35, add_generation_prompt=True)
        [{'role': 'user', 'content': 'Go on.'}]
        """
        from piecemill.chat.calls import fit_chat

        options = ChatOptions(
            variables,
            tools,
            documents,
            add_generation_prompt,
            continue_final_message,
            chat_template,
            chat_template_kwargs,
            adapt,
        )
        return fit_chat(self.runtime, messages, max_length, cut, parse_special, options)

    @explaining_options
    def windows(
        self,
        text: str,
        pair: str | None = None,
        *,
        max_length: int,
        stride: int = 0,
        add_special_tokens: bool = True,
        bos: bool | None = None,
        eos: bool | None = None,
        parse_special: ParseSpecial = False,
        truncation: Truncation = "longest_first",
        truncation_side: Side | None = None,
    ) -> list[Encoding]:
        """All of a text's tokens, in windows of `max_length` ids that share `stride` tokens.

        Each window has the model's special tokens, and offsets into the original text. The other
        keywords are those of `encode`.

        >>> import piecemill
        >>> tok = piecemill.load("google-bert/bert-base-uncased")
        >>> [each.tokens for each in tok.windows("a b c", max_length=4, stride=1)]
        [['[CLS]', 'a', 'b', '[SEP]'], ['[CLS]', 'b', 'c', '[SEP]']]
        """
        from piecemill.budgets.windows import windows

        options = Options(
            add_special_tokens, bos, eos, parse_special, max_length, truncation, truncation_side
        )
        return windows(self.runtime, text, pair, stride, options)

    @explaining_options
    def sample(
        self,
        text: str,
        *,
        alpha: float = 0.1,
        dropout: float = 0.1,
        seed: int | None = None,
        add_special_tokens: bool = True,
        bos: bool | None = None,
        eos: bool | None = None,
        parse_special: ParseSpecial = False,
        max_length: int | None = None,
        truncation: Truncation = "longest_first",
        truncation_side: Side | None = None,
    ) -> list[int]:
        """Like `encode`, but with a random segmentation, for subword regularisation.

        >>> import piecemill
        >>> tok = piecemill.load("openai-community/gpt2")
        >>> ids = tok.sample("Hello world", dropout=0.5, seed=0)
        >>> len(ids) > tok.count("Hello world"), tok.decode(ids)
        (True, 'Hello world')

        Args:
            alpha: For Unigram, a segmentation is drawn in proportion to its probability raised to
                this power.
            dropout: For BPE, the chance that a merge is skipped.
            seed: The same seed gives the same result.
        """
        from piecemill.calls.sampling import sample

        options = Options(
            add_special_tokens, bos, eos, parse_special, max_length, truncation, truncation_side
        )
        return sample(self.runtime, text, alpha, dropout, seed, options)

    @explaining_options
    def nbest(
        self,
        text: str,
        n: int,
        *,
        add_special_tokens: bool = True,
        bos: bool | None = None,
        eos: bool | None = None,
        parse_special: ParseSpecial = False,
        max_length: int | None = None,
        truncation: Truncation = "longest_first",
        truncation_side: Side | None = None,
    ) -> list[list[int]]:
        """The `n` likeliest segmentations under a Unigram model, or all if there are fewer.

        The first is the one that `encode` gives, and the keywords are those of `encode`.

        >>> import piecemill
        >>> tok = piecemill.load("google-t5/t5-small")
        >>> best, second = tok.nbest("tides", 2)
        >>> best == tok.encode("tides"), tok.decode(second)
        (True, 'tides')
        """
        from piecemill.calls.sampling import nbest

        options = Options(
            add_special_tokens, bos, eos, parse_special, max_length, truncation, truncation_side
        )
        return nbest(self.runtime, text, n, options)

    def token_to_id(self, token: str) -> int | None:
        """The id of a vocabulary entry, or None.

        >>> import piecemill
        >>> piecemill.load("google-bert/bert-base-uncased").token_to_id("hello")
        7592
        """
        check_text("token", token)
        return self.runtime.vocabulary.id(token)

    def id_to_token(self, id: int) -> str | None:
        """The vocabulary entry of an id, or None.

        >>> import piecemill
        >>> piecemill.load("google-bert/bert-base-uncased").id_to_token(7592)
        'hello'
        """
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
        """The ids of the control tokens, which text produces only under `parse_special`."""
        return tuple(
            sorted({token.id for token in self.runtime.spec.added_tokens if token.special})
        )

    @property
    def vocab_size(self) -> int:
        """One more than the highest id."""
        return self.runtime.vocabulary.size

    @property
    def bos_id(self) -> int | None:
        """The id of the beginning-of-sequence token, or None."""
        return self.runtime.spec.roles.bos

    @property
    def eos_id(self) -> int | None:
        """The id of the end-of-sequence token, or None."""
        return self.runtime.spec.roles.eos

    @property
    def pad_id(self) -> int | None:
        """The padding id, or None."""
        return self.runtime.spec.roles.pad

    @property
    def unk_id(self) -> int | None:
        """The id of the unknown token, or None."""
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
        """The model's chat template, or None. If it has several, they come as a dict by name."""
        return self.runtime.spec.chat_template

    @property
    def backend(self) -> str:
        """Which engine runs: "native" or "python"."""
        return self.runtime.backend

    def with_tokens(self, tokens: Iterable[str], special: bool = False) -> Tokenizer:
        """A new tokenizer that also has these added tokens. Existing ids stay as they are.

        With `special` they are control tokens, which text produces only under `parse_special`.

        >>> import piecemill
        >>> tok = piecemill.load("openai-community/gpt2")
        >>> tok.with_tokens(["COVID19"]).encode("COVID19") == [tok.vocab_size]
        True
        """
        special, texts = flag("special", special), as_tokens(tokens)
        return self._with_spec(controls.with_tokens(self.runtime.spec, texts, special))

    def with_eos(self, token: str) -> Tokenizer:
        """A new tokenizer whose EOS is this token, for a file that names none or the wrong one.

        >>> import piecemill
        >>> tok = piecemill.load("google-bert/bert-base-uncased")
        >>> tok.with_eos("[MASK]").encode("Hello", add_special_tokens=False, eos=True)
        [7592, 103]
        """
        check_text("token", token)
        return self._with_spec(controls.with_eos(self.runtime.spec, token))

    def _with_spec(self, spec: Spec) -> Tokenizer:
        runtime = self.runtime
        changed = build(spec, runtime.backend, runtime.threads, runtime, type(self))
        vars(changed).update(self._subclass_state())
        return changed

    def _subclass_state(self) -> dict[str, Any]:
        if type(self) is Tokenizer:
            return {}
        ours = ("runtime", "_asked_backend")
        return {name: value for name, value in vars(self).items() if name not in ours}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a `tokenizer.json`, or into a folder all the files that `AutoTokenizer` needs.

        The write is atomic: if it fails, the file or folder stays as it was.

        >>> import piecemill, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     piecemill.load("openai-community/gpt2").save(folder)
        ...     piecemill.load(folder).encode("Hello world")
        [15496, 995]
        """
        from piecemill.formats.saving.save import save

        save(self.runtime.spec, path, normalize_all)

    def compile(self, path: str | os.PathLike[str]) -> None:
        """Write the built tables as one file, which `load` and the C library open without parsing.

        Processes that open the file share its memory. The write is atomic. By convention the name
        ends in `.mill`.

        >>> import piecemill, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     piecemill.load("openai-community/gpt2").compile(f"{folder}/gpt2.mill")
        ...     piecemill.load(f"{folder}/gpt2.mill").encode("Hello world")
        [15496, 995]
        """
        from piecemill.calls.compiling import compile_to

        compile_to(self.runtime, path)

    def __reduce__(self) -> tuple[Any, ...]:
        from piecemill.formats import pickled

        data = pickled.dump(self.runtime.spec)
        arguments = "Tokenizer", data, self._asked_backend, self.runtime.threads
        if type(self) is Tokenizer:
            return restore, arguments
        return restore, (*arguments, type(self)), self._subclass_state()

    def __copy__(self) -> Tokenizer:
        return self

    def __deepcopy__(self, memo: object) -> Tokenizer:
        return self

    def __repr__(self) -> str:
        kind = type(self.runtime.spec.model).__name__
        return f"Tokenizer({kind}, vocab_size={self.vocab_size}, backend={self.runtime.backend!r})"


def build(
    spec: Spec,
    backend: Backend = "auto",
    threads: int | None = None,
    shared: Runtime | Compiled | None = None,
    kind: type[Tokenizer] = Tokenizer,
) -> Tokenizer:
    """A tokenizer that reuses whichever tables of `shared` would come out the same.

    Like pickle, this skips a subclass's `__init__`, whose arguments it does not know.
    """
    tok = kind.__new__(kind)
    tok._set_up(spec, backend, threads, shared)
    return tok


def _unpickle(
    data: bytes, backend: Backend, threads: int | None, kind: type[Tokenizer] = Tokenizer
) -> Tokenizer:
    """Pickles from before 0.3.0 name this function, so it keeps its name and its module."""
    from piecemill.formats import pickled

    return build(pickled.load(data), backend, threads, None, kind)

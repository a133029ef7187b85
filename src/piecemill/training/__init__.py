"""`piecemill.train`: count a corpus's words once, then learn a vocabulary from the counts."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

from piecemill.base import limits
from piecemill.base.arguments import choice, flag, integer
from piecemill.calls.runtime import Backend, check_engine_options
from piecemill.tokenizer import Tokenizer
from piecemill.training import blanks
from piecemill.training.alphabet import PieceRules
from piecemill.training.bpe import learn_bpe
from piecemill.training.extending import infer_rules
from piecemill.training.job import Job
from piecemill.training.sources import batches

if TYPE_CHECKING:
    from piecemill.corpus.reading import InputFormat, Unit
    from piecemill.spec import Spec

ModelName = Literal["bpe", "unigram", "sentencepiece-bpe"]


def train(
    texts_or_paths: Iterable[str | os.PathLike[str]] | os.PathLike[str],
    *,
    model: ModelName = "bpe",
    vocab_size: int,
    special_tokens: Iterable[str] = (),
    eos_token: str | None = None,
    extend: Tokenizer | None = None,
    pattern: str | None = None,
    normalization: blanks.Normalization | None = None,
    byte_fallback: bool | None = None,
    remove_extra_whitespace: bool | None = None,
    character_coverage: float | None = None,
    split_digits: bool | None = None,
    split_by_script: bool | None = None,
    max_piece_length: int | None = None,
    field: str = "text",
    input_format: InputFormat | None = None,
    encoding: str | None = None,
    unit: Unit | None = None,
    progress: bool | None = None,
    threads: int | None = None,
    backend: Backend = "auto",
) -> Tokenizer:
    """Train a tokenizer. The result is the same at any thread count.

    >>> import piecemill
    >>> tok = piecemill.train(["low lower lowest"] * 10, vocab_size=259)
    >>> [tok.decode([id]) for id in tok.encode("low lower")]
    ['low', ' low', 'e', 'r']

    Args:
        texts_or_paths: Texts as `str` and files as `Path`. The input is streamed and read once.
            A special token that occurs in it is treated as ordinary text.
        model: Byte-level "bpe", "unigram", or "sentencepiece-bpe", which is BPE on characters.
        vocab_size: The number of ids, special tokens and any old ids included.
        special_tokens: They get the first ids. In a model of characters they follow `<unk>`,
            `<s>` and `</s>`, and when extending they follow the old ids. Those with conventional
            names, such as `</s>`, `<pad>`, `<mask>` and `[CLS]`, take the matching roles.
        eos_token: The special token that ends a document. By default, one with a conventional name.
        extend: A BPE tokenizer to learn more merges for. Its ids, normalizer and pre-tokenizer
            stay. Kinds of tokens that it avoids, such as those of several digits, are not learned.
        pattern: For "bpe" only: the pre-tokenizer's regex, or one of "gpt2", "cl100k", "o200k",
            "llama3" and "qwen2". Default "cl100k".
        normalization: "nmt_nfkc", "nfkc", "nfc" or "identity"; "nmt_nfkc_cf" and "nfkc_cf" also
            lowercase. Default "identity" for "bpe", "nfkc" if whitespace is kept, and otherwise
            "nmt_nfkc", which is the `Nmt` and `NFKC` normalizers of `tokenizers`. Unlike
            SentencePiece's rule of that name, it turns the zero-width joiner into a space and
            U+FF5E into "~", keeps U+061C, and follows Unicode 9.
        byte_fallback: Encode characters outside the vocabulary as bytes rather than as `<unk>`.
            Default True. Unigram then always gives ids to the 19 characters of "<0x00>" to
            "<0xFF>", so that such text is not mistaken for a byte token. Not for "bpe".
        remove_extra_whitespace: Strip texts and collapse each run of whitespace into one space.
            Default True. False keeps spaces, tabs and line ends, though "nfkc" still turns no-break
            and wide spaces into plain ones. With False and "identity", every text decodes to
            itself, except that "▁" becomes a space. Not for "bpe".
        character_coverage: The share of the text whose characters get ids. Default 0.9995. Not
            for byte-level BPE.
        split_digits: Keep each digit a token of its own. Default False, or when extending,
            True if no old token joins two digits. Not for a new "bpe".
        split_by_script: Let no token mix scripts, or letters with digits or signs. Default True.
            Extending byte-level BPE keeps apart only the scripts that no old token mixes. Not for
            a new "bpe".
        max_piece_length: The longest token. Default 16 characters, or for "bpe" 1,024 bytes.
        field: The JSON field or the column that has the text. Of a chat, the texts of its
            messages are used, without any chat template.
        input_format: As in `write_corpus`. By default, each file's suffix decides.
        encoding: The name of the files' Python codec. By default, UTF-8.
        unit: What one text of a text file is: a "line", a "paragraph" or the "file". By
            default, a model that keeps whitespace, as byte-level BPE does, learns from the whole
            file including its line ends. Any other model learns from each line that is not blank.
        progress: Show progress on standard error. By default, only in a terminal or a notebook.
        threads: The most threads to use, both for training and in the resulting tokenizer.
        backend: As in `load`. "python" trains BPE by the slow textbook algorithm, with the same
            result, and cannot train Unigram.

    Raises:
        ValueError: An option does not apply to the model, or `vocab_size` is too large for the
            text or too small for its alphabet. The message gives the nearest size that works.
    """
    choice("model", model, ("bpe", "unigram", "sentencepiece-bpe"))
    check_engine_options(backend, threads)
    vocab_size = integer("vocab_size", vocab_size, 1, limits.VOCABULARY_IDS)
    specials = blanks.special_names(special_tokens, eos_token)
    spacing = _given(byte_fallback=byte_fallback, remove_extra_whitespace=remove_extra_whitespace)
    on_characters = _given(
        character_coverage=character_coverage,
        split_digits=split_digits,
        split_by_script=split_by_script,
    )
    if extend is not None:
        _refuse(_given(pattern=pattern, normalization=normalization) | spacing, "extending")
        spec = _extensible(extend, model)
    elif model == "bpe":
        _refuse(spacing, _BYTE_LEVEL)
        spec = blanks.byte_level(specials, pattern, normalization)
    else:
        _refuse(_given(pattern=pattern), f"model={model!r}")
        spec = blanks.on_characters(specials, normalization, **spacing)
    spec = blanks.with_specials(spec, specials, eos_token)
    if byte_level := blanks.is_byte_level(spec):
        coverage = _given(character_coverage=character_coverage)
        _refuse(on_characters if extend is None else coverage, _BYTE_LEVEL)
    rules = PieceRules.checked(byte_level, max_piece_length, **on_characters)
    if extend is not None:
        rules = infer_rules(spec, rules, split_digits is None, split_by_script is None)
    # A model that keeps whitespace must see line ends in order to learn them.
    if unit is None and not byte_level and remove_extra_whitespace is not False:
        unit = "line"
    texts = batches(
        texts_or_paths, field=field, input_format=input_format, encoding=encoding, unit=unit
    )
    shown = None if progress is None else flag("progress", progress)
    job = Job(spec, vocab_size, rules, threads, backend, shown)
    if model == "unigram":
        from piecemill.training.unigram import learn_unigram

        spec = learn_unigram(job, texts)
    else:
        spec = learn_bpe(job, texts, fresh=extend is None)
    return Tokenizer(spec, backend=job.backend, threads=threads)


_BYTE_LEVEL = "byte-level BPE, only to 'unigram' and 'sentencepiece-bpe'"


def _given(**options: object) -> dict[str, object]:
    return {name: value for name, value in options.items() if value is not None}


def _refuse(options: dict[str, object], what: str) -> None:
    if options:
        raise ValueError(f"{next(iter(options))} does not apply to {what}")


def _extensible(tokenizer: object, model: ModelName) -> Spec:
    from piecemill.spec.models import BPE

    if not isinstance(tokenizer, Tokenizer):
        raise TypeError(f"extend must be a piecemill.Tokenizer, not {type(tokenizer).__name__}")
    old = tokenizer.runtime.spec.model
    if model == "unigram" or not isinstance(old, BPE):
        kind = "Unigram" if model == "unigram" else type(old).__name__
        raise ValueError(f"only BPE can be extended, not {kind}")
    if old.continuing_subword_prefix or old.end_of_word_suffix:
        raise ValueError("BPE with a subword prefix or an end-of-word suffix cannot be extended")
    return tokenizer.runtime.spec

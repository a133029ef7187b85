"""Reads the tokenizer objects of other libraries, without importing those libraries."""

from __future__ import annotations

from typing import Any

from msgspec.structs import replace

from piecemill.formats import post_processors, sentencepiece, tiktoken, tokenizer_config
from piecemill.formats.files import blaming
from piecemill.formats.folder import class_table
from piecemill.formats.json import tokenizer_json
from piecemill.formats.tiktoken import named_encodings
from piecemill.spec import Spec


def _is_from(source: object, package: str) -> bool:
    return any(kind.__module__.partition(".")[0] == package for kind in type(source).__mro__)


def read_encoding(name: str) -> Spec:
    """The spec of one of `tiktoken`'s encodings."""
    with blaming(name):
        return tiktoken.of_definition(named_encodings.fetch(name))


def read_object(source: Any) -> Spec:
    """The spec of a `tokenizers`, `transformers`, `tiktoken` or `sentencepiece` tokenizer."""
    with blaming(type(source).__name__):
        if _is_from(source, "tiktoken") and hasattr(source, "_mergeable_ranks"):
            return tiktoken.of_definition(named_encodings.definition_of(source))
        if _is_from(source, "sentencepiece") and hasattr(source, "piece_to_id"):
            return _of_sentencepiece(source)
        if _is_from(source, "transformers") and hasattr(source, "convert_tokens_to_ids"):
            return _of_transformers(source)
        if _is_from(source, "tokenizers") and type(source).__name__ == "CompiledTokenizer":
            # This class exposes its JSON only through pickling.
            spec = tokenizer_json.read(source.__reduce__()[1][0], live=True)
            return tokenizer_config.with_default_settings(spec)
        if _is_from(source, "tokenizers") and hasattr(source, "to_str"):
            return tokenizer_config.with_default_settings(spec_of(source))
    raise TypeError(
        "source must be a Hub id, a path, or a `tokenizers`, `transformers`, `tiktoken` or "
        f"`sentencepiece` tokenizer, not {type(source).__name__}"
    )


def spec_of(tokenizer: Any) -> Spec:
    """The spec of a `tokenizers.Tokenizer`, with the scores and ids that it really holds.

    Raises ValueError or a msgspec error if it has something unsupported.
    """
    try:
        text = tokenizer.to_str()
    except Exception as error:  # `tokenizers` raises no narrower class.
        raise ValueError(f"it cannot be serialized: {error}") from error
    return tokenizer_json.read(text.encode(), live=True)


def _of_sentencepiece(processor: Any) -> Spec:
    """If the processor adds BOS or EOS by default, that becomes the post-processor."""
    if not (data := processor.serialized_model_proto()):
        raise ValueError("it has no model loaded")
    for option in ("reverse", "enable_sampling"):
        if getattr(processor, f"_{option}", False):
            raise ValueError(f"a processor made with {option}=True is not supported")
    spec, ends = sentencepiece.read(data), processor.encode_as_ids("")
    if not ends:
        return spec
    bos, eos = spec.roles.bos in ends, spec.roles.eos in ends
    return replace(spec, post_processor=post_processors.ends(spec.roles, bos, eos, second_type=0))


def _of_transformers(tokenizer: Any) -> Spec:
    backend = getattr(tokenizer, "backend_tokenizer", None)
    if backend is None or any(
        class_table.is_python(kind.__name__) for kind in type(tokenizer).__mro__
    ):
        raise ValueError(
            "this tokenizer's rules are Python code, and not all in a `backend_tokenizer`; "
            "load its vocabulary file instead"
        )
    keys = ("model_max_length", "padding_side", "truncation_side", "model_input_names")
    settings = {
        key: getattr(tokenizer, key, None)
        for key in (*keys, "chat_template", *tokenizer_config.PASSED_ON)
    }
    named = {k: str(v) for k, v in tokenizer.special_tokens_map.items() if k.endswith("_token")}
    extras = [str(token) for token in tokenizer.all_special_tokens if token not in named.values()]
    settings |= named | {"additional_special_tokens": extras}
    return tokenizer_config.with_settings(
        tokenizer_config.with_roles(spec_of(backend), settings), settings
    )

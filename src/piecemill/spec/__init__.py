"""`Spec`, the format-neutral description of a tokenizer. Readers produce it and engines run it.

A spec is immutable data without any lookup tables, so it is also what a pickle stores. A component
that exists in `tokenizer.json` has the same name and fields here. The other components express
rules of other formats that `tokenizer.json` cannot state.
"""

# This file avoids `from __future__ import annotations`, because msgspec would then spend 2 ms
# evaluating the annotations when the first tokenizer is loaded.
from typing import Literal, NamedTuple

from msgspec import Struct, field

from piecemill.spec.decoders import Decoder
from piecemill.spec.models import Model
from piecemill.spec.normalizers import Normalizer
from piecemill.spec.pre_tokenizers import PreTokenizer

FIRST = -1
SECOND = -2


class Slot(NamedTuple):
    """One item of a post-processor: a token id, or FIRST or SECOND for the ids of that text."""

    id: int
    type_id: int = 0


class PostProcessor(Struct, frozen=True):
    """The post-processor: the special tokens and type ids around one text and around a pair."""

    single: tuple[Slot, ...] = (Slot(FIRST),)
    pair: tuple[Slot, ...] = (Slot(FIRST), Slot(SECOND, 1))
    # One entry for each post-processing step that trims spaces from offsets (`trim_offsets`). The
    # entry is that step's `add_prefix_space`: if true, a first token keeps a single leading space.
    trims: tuple[bool, ...] = ()


class AddedToken(Struct, frozen=True, gc=False):
    """A token that is cut out of the text before the model sees it."""

    id: int
    content: str
    single_word: bool = False
    lstrip: bool = False
    rstrip: bool = False
    normalized: bool = False
    # Marks a control token. Text never produces it unless the call allows that (`parse_special`).
    special: bool = False
    # Applies with `normalized`: `content` is already normalized and must not be normalized again.
    verbatim: bool = False
    # Applies with `special`: `decode` keeps the token, because it is part of the model's visible
    # output, as `<think>` is.
    visible: bool = False

    @property
    def skipped(self) -> bool:
        """Whether `decode` omits the token by default. `tokenizer.json` calls this `special`."""
        return self.special and not self.visible


class Roles(Struct, frozen=True):
    """The ids of the BOS, EOS, padding and unknown tokens. Each is None if the model has none."""

    bos: int | None = None
    eos: int | None = None
    pad: int | None = None
    unk: int | None = None


class Spec(Struct, frozen=True, kw_only=True):
    """A whole tokenizer. Sequences of components are flat and run in order."""

    model: Model
    added_tokens: tuple[AddedToken, ...] = ()
    normalizers: tuple[Normalizer, ...] = ()
    pre_tokenizers: tuple[PreTokenizer, ...] = ()
    # Pickles and compiled files have this field under its first name.
    post_processor: PostProcessor = field(default=PostProcessor(), name="template")
    # None means that there is no decoder, and tokens are then joined with spaces.
    decoders: tuple[Decoder, ...] | None = None
    roles: Roles = Roles()
    model_max_length: int | None = None
    # If true, the longest of overlapping added tokens wins (then the lowest id), not the leftmost.
    longest_added_first: bool = False
    # If true, `lstrip` and `rstrip` consume only ASCII whitespace, not all Unicode whitespace.
    ascii_strip: bool = False
    # The next three flags reproduce bugs in the decoders of `tokenizers`. Only `compat/` sets them.
    # ByteFallback: one invalid byte in a run of byte tokens turns the whole run into U+FFFD.
    spoils_byte_runs: bool = False
    # Metaspace: every "▁" in the first token is dropped, not only a leading one.
    unmarks_first_token: bool = False
    # ByteLevel: the characters of added tokens are also mapped back to bytes.
    unspells_added: bool = False
    # The `truncation` and `padding` sections of `tokenizer.json`, as JSON. Only `save` and the
    # Hugging Face adapters read them.
    stored_truncation: bytes = b"null"
    stored_padding: bytes = b"null"
    # The settings that only transformers acts on, as JSON. Only `save` reads them.
    stored_settings: bytes = b"{}"
    padding_side: Literal["right", "left"] = "right"
    truncation_side: Literal["right", "left"] = "right"
    # If None, `input_names` infers the names from the post-processor.
    model_input_names: tuple[str, ...] | None = None
    # Pairs of a name and a chat template. If there is only one template, it is named "default".
    chat_templates: tuple[tuple[str, str], ...] = ()
    # Pairs of a role, such as "mask", and its token's text. `roles` takes precedence over these.
    named_tokens: tuple[tuple[str, str], ...] = ()
    # The roles that we inferred and the model's configuration does not state. transformers does not
    # know these, so they are not passed to a chat template.
    guessed_roles: tuple[str, ...] = ()

    @property
    def input_names(self) -> tuple[str, ...]:
        """The names of the arrays that the model takes as input."""
        if self.model_input_names is not None:
            return self.model_input_names
        single, pair = self.post_processor.single, self.post_processor.pair
        typed = any(slot.type_id for slot in single + pair) and any(slot.id >= 0 for slot in pair)
        return ("input_ids", *["token_type_ids"] * typed, "attention_mask")

    @property
    def chat_template(self) -> str | dict[str, str] | None:
        """The chat template, or a dict of them by name if there are several, or None."""
        named = dict(self.chat_templates)
        return named["default"] if named.keys() == {"default"} else named or None

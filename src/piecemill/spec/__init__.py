"""The format-neutral description of a tokenizer: what readers produce and engines consume.

Everything here is immutable data with no built tables, so it is also what a pickle holds.
Components that `tokenizer.json` has keep its names and fields. The others carry the rules of
formats that it cannot express.
"""

# Annotations here are not postponed: msgspec would take 2 ms to evaluate them at the first load.
from typing import Literal, NamedTuple

from msgspec import Struct

from piecemill.spec.decoders import Decoder
from piecemill.spec.models import Model
from piecemill.spec.normalizers import Normalizer
from piecemill.spec.pre_tokenizers import PreTokenizer

FIRST = -1
SECOND = -2


class Slot(NamedTuple):
    """One place in a template: a token id, or the ids of the FIRST or SECOND text."""

    id: int
    type_id: int = 0


class Template(Struct, frozen=True):
    """What goes round one text and round a pair."""

    single: tuple[Slot, ...] = (Slot(FIRST),)
    pair: tuple[Slot, ...] = (Slot(FIRST), Slot(SECOND, 1))
    # One entry for each pass that trims spaces off offsets: whether it spares the single
    # leading space of a first token, which stands for an added prefix space.
    trims: tuple[bool, ...] = ()


class AddedToken(Struct, frozen=True, gc=False):
    """A token that is cut out of the text before the model sees it."""

    id: int
    content: str
    single_word: bool = False
    lstrip: bool = False
    rstrip: bool = False
    normalized: bool = False
    # A control token: it never comes from text unless the call asks.
    special: bool = False
    # With `normalized`: the content is already in normalized form.
    verbatim: bool = False
    # With `special`: `decode` keeps it, as the model writes it for its reader, like `<think>`.
    visible: bool = False

    @property
    def skipped(self) -> bool:
        """Whether `decode` leaves it out by default. This is `special` of `tokenizer.json`."""
        return self.special and not self.visible


class Roles(Struct, frozen=True):
    """The ids that have a job, where the model has them."""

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
    template: Template = Template()
    # None joins tokens with spaces.
    decoders: tuple[Decoder, ...] | None = None
    roles: Roles = Roles()
    model_max_length: int | None = None
    # Where added tokens overlap, the longest wins (then the lowest id), not the leftmost.
    longest_added_first: bool = False
    # What `lstrip` and `rstrip` take: ASCII whitespace only, not all of Unicode's.
    ascii_strip: bool = False
    # Three faults of `tokenizers`' decoders, which only its adapters ask for.
    # One bad byte in a run of byte tokens turns all of the run into U+FFFD.
    spoils_byte_runs: bool = False
    # Metaspace drops every marker of the first token, not only a leading one.
    unmarks_first_token: bool = False
    # ByteLevel reads added tokens as its alphabet too.
    unspells_added: bool = False
    # The JSON of a file's own settings. Only `save` and the Hugging Face adapters read them.
    stored_truncation: bytes = b"null"
    stored_padding: bytes = b"null"
    # The JSON of the settings that only transformers acts on. Only `save` reads it.
    stored_settings: bytes = b"{}"
    padding_side: Literal["right", "left"] = "right"
    truncation_side: Literal["right", "left"] = "right"
    # None leaves them to the template.
    model_input_names: tuple[str, ...] | None = None
    # Rows of a name and a template. A lone template is named "default".
    chat_templates: tuple[tuple[str, str], ...] = ()
    # Rows of a role, such as "mask", and its token's text. `roles` overrules them.
    named_tokens: tuple[tuple[str, str], ...] = ()
    # The roles that nothing names outright. transformers lacks them, and so does a chat template.
    guessed_roles: tuple[str, ...] = ()

    @property
    def input_names(self) -> tuple[str, ...]:
        """The arrays that the model takes."""
        if self.model_input_names is not None:
            return self.model_input_names
        single, pair = self.template.single, self.template.pair
        typed = any(slot.type_id for slot in single + pair) and any(slot.id >= 0 for slot in pair)
        return ("input_ids", *["token_type_ids"] * typed, "attention_mask")

    @property
    def chat_template(self) -> str | dict[str, str] | None:
        """A lone template, or several by name, or None."""
        named = dict(self.chat_templates)
        return named["default"] if named.keys() == {"default"} else named or None

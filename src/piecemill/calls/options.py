"""The options of an encoding call: their defaults, their validation, and the resulting `Plan`."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast

from piecemill.base import limits
from piecemill.base.arguments import choice, flag, integer
from piecemill.base.lazy import np
from piecemill.rows.plan import Padding, Plan, Side, Truncation
from piecemill.spec import FIRST, SECOND, Slot, Spec
from piecemill.spec.controls import control_ids
from piecemill.spec.vocabulary import Vocabulary

_SIDES = ("right", "left")
_TRUNCATIONS = ("longest_first", "only_first", "only_second")
_INT32_MAX = 2**31 - 1
# The advice to give when a caller passes an argument that only transformers has.
_INSTEAD = {
    "padding": "tok(texts) always pads to the longest row, and with pad_to to a fixed width; "
    "encode_batch does not pad",
    "return_tensors": "tok(texts) gives NumPy arrays, which torch.from_numpy takes without a copy",
    "return_offsets_mapping": "use tok(texts, return_offsets=True) or encode_with_offsets",
    "return_attention_mask": "tok(texts) gives the arrays that the model takes",
    "return_token_type_ids": "tok(texts) gives the arrays that the model takes, and "
    "encode_with_offsets always has type_ids",
    "return_special_tokens_mask": "encode_with_offsets gives special_tokens_mask",
    "return_length": "use count_batch, or sum attention_mask",
    "return_overflowing_tokens": "use tok.windows",
    "stride": "use tok.windows",
    "text_pair": "pass it as the second argument",
    "split_special_tokens": "they stay text unless parse_special is given",
    "is_split_into_words": "for lists of words, use transformers with piecemill.accelerate",
}


_Method = TypeVar("_Method", bound=Callable[..., Any])
ParseSpecial = bool | Collection[str]


class Options(NamedTuple):
    """The options of every encoding call, not yet validated. See `Tokenizer.encode`."""

    add_special_tokens: bool = True
    bos: bool | None = None
    eos: bool | None = None
    parse_special: ParseSpecial = False
    max_length: int | None = None
    truncation: Truncation = "longest_first"
    truncation_side: Side | None = None


class PaddingOptions(NamedTuple):
    """The additional options of `Tokenizer.__call__`, not yet validated."""

    padding_side: Side | None = None
    pad_to: int | None = None
    pad_to_multiple_of: int | None = None
    pad_id: int | None = None
    dtype: Any = "int64"
    return_offsets: bool = False


def explaining_options(method: _Method) -> _Method:
    """Make a method reject an unknown keyword with advice, since many come from transformers."""
    code, known = method.__code__, method.__kwdefaults__ or {}
    names = frozenset(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])

    @wraps(method)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        for name in options:
            if name not in names:
                advice = _INSTEAD.get(name, f"the options of this call are {', '.join(known)}")
                raise TypeError(f"unknown option {name!r}; {advice}")
        return method(*arguments, **options)

    return cast(_Method, wrapper)


def make_plan(spec: Spec, paired: bool, options: Options) -> Plan:
    """Validate a call's options, and convert them to the `Plan` that an engine runs."""
    add_special_tokens, bos, eos, parse_special, max_length, truncation, truncation_side = options
    if isinstance(truncation, bool) or str(truncation) == "do_not_truncate":
        raise TypeError(
            f"truncation must be one of {', '.join(map(repr, _TRUNCATIONS))}, not {truncation!r}; "
            "only max_length cuts, so pass max_length=tok.model_max_length to fit the model"
        )
    if truncation_side is None:
        truncation_side = spec.truncation_side
    choice("truncation", truncation, _TRUNCATIONS)
    choice("truncation_side", truncation_side, _SIDES)
    slots = list(spec.post_processor.pair if paired else spec.post_processor.single)
    if paired and sorted(slot.id for slot in slots if slot.id < 0) != [SECOND, FIRST]:
        raise ValueError(
            "this model's post-processor does not use each text of a pair exactly once"
        )
    if not flag("add_special_tokens", add_special_tokens):
        slots = [slot for slot in slots if slot.id < 0]
    opening_id = _force_end(slots, 0, "bos", bos, spec.roles.bos)
    closing_id = _force_end(slots, -1, "eos", eos, spec.roles.eos)
    budget = None
    if max_length is not None:
        fixed = sum(slot.id >= 0 for slot in slots)
        budget = min(integer("max_length", max_length, 0), _INT32_MAX) - fixed
        if budget < 0:
            raise ValueError(
                f"max_length is {max_length}, less than the {fixed} special tokens that are added"
            )
        if truncation == "only_second" and not paired:
            raise ValueError("truncation='only_second' needs a pair")
    return Plan(
        tuple(slots),
        _parsed_specials(spec, parse_special),
        budget,
        truncation,
        truncation_side,
        opening_id=opening_id,
        closing_id=closing_id,
    )


def _force_end(
    slots: list[Slot], end: int, name: str, wanted: object, id: int | None
) -> int | None:
    """Apply `bos=` (with `end` 0) or `eos=` (with `end` -1) by editing `slots` in place.

    If the token is forced on, this returns its id, so that the engine can drop a copy of it from
    that end of the text.
    """
    if wanted is None:
        return None
    present = slots[end].id == id
    if not flag(name, wanted):
        if present:
            del slots[end]
        return None
    if id is None:
        raise ValueError(
            f"{name}=True, but this model has no {name.upper()} token; a tokenizer_config.json "
            f"beside a tokenizer.json can name one as {name}_token"
        )
    if not present:
        slots.insert(len(slots) if end else 0, Slot(id, slots[end].type_id))
    return id


def _parsed_specials(spec: Spec, parse_special: object) -> frozenset[int] | None:
    """The special ids that `parse_special` allows text to produce, or None for all of them."""
    if not isinstance(parse_special, set | frozenset | list | tuple):
        if not isinstance(parse_special, bool) and not isinstance(parse_special, np.bool_):
            kind = type(parse_special).__name__
            raise TypeError(f"parse_special must be True, False or a set of tokens, not {kind}")
        return None if parse_special else frozenset()
    text_of = Vocabulary(spec).token
    specials = {text_of(id): id for id in control_ids(spec)}
    specials |= {token.content: token.id for token in spec.added_tokens if token.special}
    for name in parse_special:
        if not isinstance(name, str) or name not in specials:
            raise ValueError(f"parse_special names {name!r}, which is not a special token here")
    return frozenset(specials[name] for name in parse_special)


def make_padding(spec: Spec, options: PaddingOptions) -> Padding:
    """Validate the options of the padded call."""
    side, pad_to, multiple, pad_id, dtype, return_offsets = options
    if side is None:
        side = spec.padding_side
    choice("padding_side", side, _SIDES)
    if pad_id is None:
        pad_id = next(id for id in (spec.roles.pad, spec.roles.eos, 0) if id is not None)
    try:
        item = np.dtype(dtype)
    except TypeError:
        raise TypeError(f"dtype must be a NumPy integer type, not {dtype!r}") from None
    if item not in (np.int64, np.int32):
        raise ValueError(f"dtype must be int64 or int32, not {item}")
    cells = limits.PADDED_CELLS
    return Padding(
        pad_id=integer("pad_id", pad_id, -_INT32_MAX, _INT32_MAX),
        side=side,
        width=0 if pad_to is None else integer("pad_to", pad_to, 0, cells),
        multiple=1 if multiple is None else integer("pad_to_multiple_of", multiple, 1, cells),
        item_size=item.itemsize,
        type_ids="token_type_ids" in spec.input_names,
        offsets=flag("return_offsets", return_offsets),
    )

"""The normalizers, pre-tokenizers, post-processors and decoders of a `tokenizer.json`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Literal, get_args

import msgspec

from piecemill.base import limits
from piecemill.formats import post_processors
from piecemill.spec import FIRST, SECOND, PostProcessor, Slot
from piecemill.spec.component import Count


def flatten(node: object, stage: str, children: str, depth: int = 0) -> Iterator[dict[str, Any]]:
    """The components of a stage in order, with nested `Sequence`s flattened."""
    limits.check(f"the nesting of {stage} sequences", depth, limits.NESTING)
    if node is None:
        return
    if not isinstance(node, dict) or not isinstance(node.get("type"), str):
        raise ValueError(f"a {stage} is not an object with a `type`")
    if node["type"] != "Sequence":
        yield node
    elif isinstance(node.get(children), list):
        for child in node[children]:
            yield from flatten(child, stage, children, depth + 1)
    else:
        raise ValueError(f"a {stage} Sequence has no list of `{children}`")


def _convert(node: dict[str, Any], kind: Any, stage: str) -> Any:
    try:
        return msgspec.convert(node, kind)
    except msgspec.ValidationError as error:
        raise ValueError(f"{stage} {node['type']}: {error}") from None


def read_steps(node: object, stage: str, children: str, union: Any) -> tuple[Any, ...]:
    """Parse a stage's components. Each one's `type` selects a member of `union`."""
    kinds = {kind.__name__: kind for kind in get_args(union)}
    steps = []
    for step in flatten(node, stage, children):
        if step["type"] not in kinds:
            raise ValueError(f"unknown {stage} {step['type']!r}")
        if step["type"] == "Metaspace":
            step = {key: value for key, value in step.items() if value is not None}
            older_never = step.get("add_prefix_space") is False
            if older_never and step.setdefault("prepend_scheme", "never") != "never":
                raise ValueError(f"{stage} Metaspace: add_prefix_space contradicts prepend_scheme")
        steps.append(_convert(step, kinds[step["type"]], stage))
    return tuple(steps)


class _Ends(msgspec.Struct):
    sep: tuple[str, Count]
    cls: tuple[str, Count]


class _Trimming(msgspec.Struct):
    trim_offsets: bool = True
    add_prefix_space: bool = True


class _Piece(msgspec.Struct):
    id: str
    type_id: Count


class _Special(msgspec.Struct):
    ids: list[Count]


class _TemplateProcessing(msgspec.Struct):
    single: list[dict[Literal["Sequence", "SpecialToken"], _Piece]]
    pair: list[dict[Literal["Sequence", "SpecialToken"], _Piece]]
    special_tokens: dict[str, _Special]

    def slots(self, pieces: list[dict[Any, _Piece]]) -> tuple[Slot, ...]:
        slots = []
        for kind, piece in (item for entry in pieces for item in entry.items()):
            if kind == "Sequence":
                slots.append(Slot(FIRST if piece.id == "A" else SECOND, piece.type_id))
            elif piece.id in self.special_tokens:
                slots += [Slot(id, piece.type_id) for id in self.special_tokens[piece.id].ids]
            else:
                raise ValueError(f"the post-processor uses {piece.id!r}, which it does not define")
        return tuple(slots)


def read_post_processor(node: object) -> PostProcessor:
    """Reduce any post-processor to the special tokens that it adds and its offset trimming."""
    stage = "post-processor"
    shapes, trims = [], []
    for step in flatten(node, stage, "processors"):
        kind = step["type"]
        if kind in ("ByteLevel", "RobertaProcessing"):
            trimming = _convert(step, _Trimming, stage)
            if trimming.trim_offsets:
                trims.append(trimming.add_prefix_space)
        if kind == "TemplateProcessing":
            post_processor = _convert(step, _TemplateProcessing, stage)
            shapes.append(
                (
                    post_processor.slots(post_processor.single),
                    post_processor.slots(post_processor.pair),
                )
            )
        elif kind in ("BertProcessing", "RobertaProcessing"):
            ends = _convert(step, _Ends, stage)
            family = post_processors.bert if kind == "BertProcessing" else post_processors.roberta
            shape = family(ends.cls[1], ends.sep[1])
            shapes.append((shape.single, shape.pair))
        elif kind != "ByteLevel":
            raise ValueError(f"unknown {stage} {kind!r}")
    if len(shapes) > 1:
        raise ValueError(
            "a post-processor Sequence with more than one TemplateProcessing is not supported"
        )
    return PostProcessor(*shapes[0], tuple(trims)) if shapes else PostProcessor(trims=tuple(trims))

"""A `tokenizer.json` as its model is served: with what the rest of its folder changes.

Only what transformers 4.57 and 5.27 both obey is applied. Where they differ, the file stands.
"""

from __future__ import annotations

from msgspec.structs import replace

from piecemill.formats.settings import Settings
from piecemill.spec import Spec, decoders
from piecemill.spec import normalizers as n
from piecemill.spec.component import ByteLevel, Metaspace, Pattern, Replace

_MARKER = "▁"


def as_served(spec: Spec, settings: Settings) -> Spec:
    """The file's spec with the folder's added tokens and options."""
    match settings.group.rebuilds:
        case "BertNormalizer":
            spec = _with_casing(spec, settings)
        case "ByteLevel":
            spec = _with_prefix_space(spec, settings)
        case "Metaspace":
            spec = _with_prefix_marker(spec, settings)
        case None:
            pass
    return settings.extend(spec)


def _with_casing(spec: Spec, settings: Settings) -> Spec:
    match spec.normalizers:
        case [n.BertNormalizer() as own]:
            base = n.BertNormalizer() if settings.has_own_class else own
            step = replace(
                own,
                lowercase=settings.get("do_lower_case", base.lowercase),
                strip_accents=settings.get("strip_accents", base.strip_accents, bool),
                handle_chinese_chars=settings.get(
                    "tokenize_chinese_chars", base.handle_chinese_chars
                ),
            )
            return replace(spec, normalizers=(step,))
        case _:
            return spec


def _with_prefix_space(spec: Spec, settings: Settings) -> Spec:
    match spec.pre_tokenizers:
        case [ByteLevel() as own]:
            adds = settings.get(
                "add_prefix_space", own.add_prefix_space and not settings.has_own_class
            )
            spec = replace(spec, pre_tokenizers=(replace(own, add_prefix_space=adds),))
            if settings.group_name == "RoBERTa" and spec.template.trims:
                trims = (adds,) * settings.get("trim_offsets", True)
                return replace(spec, template=replace(spec.template, trims=trims))
            return spec
        case _:
            return spec


def _with_prefix_marker(spec: Spec, settings: Settings) -> Spec:
    """Llama's files write the space in front as a normalizer, or as part of Metaspace."""
    adds = settings.get("add_prefix_space", None, bool)
    marking = Replace(Pattern(" "), _MARKER)
    match spec.normalizers, spec.pre_tokenizers:
        case [n.Prepend("▁"), step], [] if step == marking and adds is False:
            spec = replace(spec, normalizers=(marking,))
        case [step], [] if step == marking and adds:
            spec = replace(spec, normalizers=(n.Prepend(_MARKER), marking))
        case [], [Metaspace() as own] if adds is (own.prepend_scheme == "never"):
            where = "always" if settings.get("legacy", False) else "first"
            step = replace(own, prepend_scheme=where if adds else "never")
            spec = replace(spec, pre_tokenizers=(step,))
        case _:
            return spec
    if decoders.Fuse() not in (spec.decoders or ()):
        return spec
    strip = decoders.Strip(" ", 1, 0)
    others = (step for step in spec.decoders or () if step != strip)
    return replace(spec, decoders=(*others, *[strip] * bool(adds)))

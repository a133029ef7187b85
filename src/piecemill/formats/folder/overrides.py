"""Applies a folder's settings to its `tokenizer.json`, as `AutoTokenizer` does.

A change is applied if transformers 4.57 and 5.27 both make it. `add_bos_token` and `add_eos_token`
are applied wherever 4.57 obeys them. If the versions differ on anything else, the file is left as
it is.
"""

from __future__ import annotations

from msgspec.structs import replace

from piecemill.formats import post_processors
from piecemill.formats.folder.config_files import FolderSettings
from piecemill.spec import Roles, Spec, decoders, patterns
from piecemill.spec import normalizers as n
from piecemill.spec.added import find_ids
from piecemill.spec.component import ByteLevel, Metaspace, Pattern, Replace
from piecemill.spec.pre_tokenizers import Split

_MARKER = "▁"
_MISTRAL_TYPES = ("mistral", "mistral3", "ministral", "pixtral", "voxtral")


def apply(spec: Spec, settings: FolderSettings) -> Spec:
    """Apply the folder's pipeline options, added tokens and post-processor to the file's spec."""
    spec = _with_prefix_space(_with_casing(spec, settings), settings)
    if settings.choice.agreed.marks_spaces:
        spec = _with_prefix_marker(spec, settings)
    spec = _with_mistral_regex(settings.add_listed_tokens(spec), settings)
    return _with_stated_ends(spec, settings) or with_class_post_processor(spec, settings)


def _with_casing(spec: Spec, settings: FolderSettings) -> Spec:
    match spec.normalizers:
        case [n.BertNormalizer() as own]:
            step = replace(
                own,
                lowercase=settings.switch("do_lower_case", own.lowercase),
                strip_accents=settings.switch("strip_accents", own.strip_accents),
                handle_chinese_chars=settings.switch(
                    "tokenize_chinese_chars", own.handle_chinese_chars
                ),
            )
            return replace(spec, normalizers=(step,))
        case _:
            return spec


def _with_prefix_space(spec: Spec, settings: FolderSettings) -> Spec:
    match spec.pre_tokenizers:
        case [ByteLevel() as own]:
            adds = bool(settings.switch("add_prefix_space", own.add_prefix_space))
            spec = replace(spec, pre_tokenizers=(replace(own, add_prefix_space=adds),))
            if "trim_offsets" in settings.choice.agreed.switches and spec.post_processor.trims:
                trims = (adds,) * bool(settings.switch("trim_offsets", True))
                return replace(spec, post_processor=replace(spec.post_processor, trims=trims))
            return spec
        case [*others, ByteLevel() as own]:
            adds = bool(settings.switch("add_prefix_space", own.add_prefix_space, "in a sequence"))
            return replace(spec, pre_tokenizers=(*others, replace(own, add_prefix_space=adds)))
        case _:
            return spec


def _with_prefix_marker(spec: Spec, settings: FolderSettings) -> Spec:
    """Apply `add_prefix_space` and `legacy` to a Llama file.

    Such a file prepends "▁" either with a normalizer or with Metaspace. Version 5 always rebuilds
    that step, but 4.57 does so only if `add_prefix_space` or `from_slow` is stated.
    """
    adds, legacy = (settings.get(key, None, bool) for key in ("add_prefix_space", "legacy"))
    if adds is None and not settings.get("from_slow", False):
        return spec
    adds = adds is not False
    marking = Replace(Pattern(" "), _MARKER)
    prefixing = (n.Prepend(_MARKER), marking)
    if spec.normalizers in (prefixing, (marking,)) and not spec.pre_tokenizers:
        if adds and legacy is False:
            spec = replace(
                spec, normalizers=(), pre_tokenizers=(Metaspace(_MARKER, "first", False),)
            )
        else:
            spec = replace(spec, normalizers=prefixing if adds else (marking,))
    elif not spec.normalizers and [*map(type, spec.pre_tokenizers)] == [Metaspace]:
        (own,) = spec.pre_tokenizers
        # The versions differ on the default of `legacy`, so without it a prefix stays as it is.
        if not adds or legacy is not None or own == replace(own, prepend_scheme="never"):
            where = "never" if not adds else "always" if legacy else "first"
            spec = replace(spec, pre_tokenizers=(replace(own, prepend_scheme=where),))
    else:
        return spec
    if decoders.Fuse() not in (spec.decoders or ()):
        return spec
    strip = decoders.Strip(" ", 1, 0)
    others = (step for step in spec.decoders or () if step != strip)
    return replace(spec, decoders=(*others, *[strip] * adds))


def _with_mistral_regex(spec: Spec, settings: FolderSettings) -> Spec:
    """Apply `fix_mistral_regex`, which corrects the pattern in Mistral's older converted files."""
    if not settings.get("fix_mistral_regex", False) or settings.model_type not in _MISTRAL_TYPES:
        return spec
    saved_by = str(settings.model.get("transformers_version") or "4.")
    is_large = len(spec.model.vocab) > 100_000
    if not (saved_by.startswith("4.") and is_large and len(spec.pre_tokenizers) > 1):
        return spec
    corrected = Split(Pattern(regex=patterns.TEKKEN))
    return replace(spec, pre_tokenizers=(corrected, *spec.pre_tokenizers[1:]))


def with_ends(spec: Spec, settings: FolderSettings, bos: bool) -> Spec:
    """Build the post-processor from `add_bos_token` (by default `bos`) and `add_eos_token`."""
    bos, eos = settings.get("add_bos_token", bos), settings.get("add_eos_token", False)
    return replace(spec, post_processor=post_processors.ends(spec.roles, bos, eos))


def _with_stated_ends(spec: Spec, settings: FolderSettings) -> Spec | None:
    """Apply `add_bos_token` and `add_eos_token`, or return None if they do not apply.

    If neither is stated, the class's defaults do not override the file, because version 5 saves
    that choice only in the file.
    """
    defaults = settings.choice.agreed.ends
    if defaults is None:
        return None
    stated = [settings.get(f"add_{role}_token", None, bool) for role in ("bos", "eos")]
    if stated == [None, None]:
        return None
    bos, eos = (usual if own is None else own for own, usual in zip(stated, defaults, strict=True))
    roles = Roles(bos=_role_id(spec, settings, "bos"), eos=_role_id(spec, settings, "eos"))
    if (bos and roles.bos is None) or (eos and roles.eos is None):
        # The vocabulary lacks the token, so the model cannot have been trained with it.
        return None
    return replace(
        spec,
        post_processor=replace(
            post_processors.ends(roles, bos, eos), trims=spec.post_processor.trims
        ),
    )


def _role_id(spec: Spec, settings: FolderSettings, role: str) -> int | None:
    usual = "" if f"{role}_token" in settings.values else settings.choice.first.tokens.get(role, "")
    text = settings.token(role) or usual
    return find_ids(spec, [text]).get(text) if text else None


def with_class_post_processor(spec: Spec, settings: FolderSettings) -> Spec:
    """Apply the post-processor that the class builds, such as NLLB's with its language code."""
    agreed = settings.choice.agreed
    layouts = agreed.post_processor
    for key, others in agreed.post_processors_if.items():
        value = settings.get(key, None, bool)
        # Either value of `add_prefix_space` makes 4.57 convert T5's vocabulary again.
        if value or (value is not None and key == "add_prefix_space"):
            layouts = others
    if layouts is None:
        return spec
    ids = {role: _role_id(spec, settings, role) for role in ("bos", "eos", "cls", "sep")}
    if agreed.language:
        usual, form = agreed.language
        code = settings.get("src_lang", usual)
        token = code if "__" in code else form.format(code)
        ids["src_lang"] = find_ids(spec, [token]).get(token)
        if ids["src_lang"] is None:
            raise ValueError(f"the token of its src_lang, {token!r}, is not in the vocabulary")
    return replace(
        spec,
        post_processor=replace(
            post_processors.parse(layouts, ids), trims=spec.post_processor.trims
        ),
    )

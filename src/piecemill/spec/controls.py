"""Decides which tokens are control tokens, and which have roles such as EOS.

Text never produces a control token unless the call allows that with `parse_special`.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from msgspec.structs import asdict, replace

from piecemill.spec import AddedToken, Spec
from piecemill.spec.added import find_ids, with_added

_BRACKETED = re.compile(r"\s*(<.+>|\[.+\])\s*")


def _text_of(spec: Spec, id: int) -> str | None:
    added = (token.content for token in spec.added_tokens if token.id == id)
    return next(added, None) or spec.model.vocab.token(id)


def is_bracketed(spec: Spec, id: int) -> bool:
    """Whether a token looks like `</s>` or `[SEP]`."""
    return _BRACKETED.fullmatch(_text_of(spec, id) or "") is not None


def token_names(spec: Spec) -> dict[str, str]:
    """The token for each role, such as "eos", as transformers would name it."""
    names = dict(spec.named_tokens)
    for role, id in asdict(spec.roles).items():
        text = None if id is None else _text_of(spec, id)
        # piecemill uses BERT's [CLS] and [SEP] as its BOS and EOS, but transformers does not.
        twin = names.get({"bos": "cls", "eos": "sep"}.get(role, ""))
        if text is None or (text == twin and role not in names):
            names.pop(role, None)
        else:
            names[role] = text
    return names


def template_tokens(spec: Spec) -> dict[str, str]:
    """The variables, such as `bos_token`, that transformers gives a chat template."""
    names = token_names(spec).items()
    return {f"{role}_token": text for role, text in names if role not in spec.guessed_roles}


def implied_controls(spec: Spec) -> list[str]:
    """The BOS, EOS, padding and post-processor tokens that are written in `<>` or `[]`."""
    slots = (slot.id for slot in (*spec.post_processor.single, *spec.post_processor.pair))
    ids = {spec.roles.bos, spec.roles.eos, spec.roles.pad, *slots}
    texts = (_text_of(spec, id) or "" for id in ids if id is not None and id >= 0)
    return sorted(filter(_BRACKETED.fullmatch, texts))


def control_ids(spec: Spec) -> list[int]:
    """The ids that text must not produce unless the call allows them.

    These are the special added tokens, and any `implied_controls` that are not added tokens. A
    tokenizer.json can have its post-processor's tokens only in the model's vocabulary. They are
    then never cut out of the text, but the model could still produce them as ordinary pieces.
    """
    added = {token.content for token in spec.added_tokens}
    unlisted = [text for text in implied_controls(spec) if text not in added]
    specials = [token.id for token in spec.added_tokens if token.special]
    return [*specials, *find_ids(spec, unlisted).values()]


def with_tokens(spec: Spec, texts: Sequence[str], special: bool) -> Spec:
    """Add the tokens that are not yet added. With `special`, also make existing ones special."""
    have = {token.content for token in spec.added_tokens if token.skipped >= special}
    new = (text for text in texts if text not in have)
    tokens = [AddedToken(0, text, normalized=not special, special=special) for text in new]
    return with_controls(with_added(spec, tokens))


def with_eos(spec: Spec, token: str) -> Spec:
    """Make a token the EOS. The post-processor then stops ending a text with the old EOS."""
    if (id := find_ids(spec, [token]).get(token)) is None:
        raise ValueError(f"the EOS token {token!r} is not in the vocabulary")
    single = spec.post_processor.single
    if single[-1].id == spec.roles.eos != id:
        single = single[:-1]
    post_processor, roles = replace(spec.post_processor, single=single), replace(spec.roles, eos=id)
    guessed = tuple(role for role in spec.guessed_roles if role != "eos")
    spec = replace(spec, post_processor=post_processor, roles=roles, guessed_roles=guessed)
    return with_controls(spec, [token])


def with_controls(spec: Spec, named: Sequence[str] = ()) -> Spec:
    """Mark the tokens that should be control tokens as special.

    These are the `named` tokens, the added tokens among `implied_controls`, and the added tokens in
    `<>` or `[]` that occur in a chat template. The last kind stay visible in `decode`.

    Some models give a role to an ordinary character of the vocabulary, such as "!" for padding.
    Text needs that character, so it does not become a control token.
    """
    letters = [text for text in named if len(text) == 1]
    characters = spec.model.vocab.find(letters) if letters else {}
    if (pad := spec.roles.pad) in characters.values() and pad not in (
        spec.roles.bos,
        spec.roles.eos,
    ):
        # transformers marks that character as special, so undo that.
        plain = (replace(t, special=False) if t.id == pad else t for t in spec.added_tokens)
        spec = replace(spec, added_tokens=tuple(plain))
    added = {token.content: token for token in spec.added_tokens}
    wanted = (set(named) - characters.keys()) | (added.keys() & implied_controls(spec))
    if wanted := {text for text in wanted if text not in added or not added[text].skipped}:
        tokens = (added.get(text, AddedToken(0, text)) for text in find_ids(spec, sorted(wanted)))
        spec = with_added(spec, [replace(token, special=True) for token in tokens])
    if not spec.chat_templates:
        return spec
    sources = "\0".join(template for _, template in spec.chat_templates)
    marked = (
        replace(token, special=True, visible=True)
        if not token.special and _BRACKETED.fullmatch(token.content) and token.content in sources
        else token
        for token in spec.added_tokens
    )
    return replace(spec, added_tokens=tuple(marked))

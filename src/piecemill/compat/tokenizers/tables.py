"""What a `compat.Tokenizer` derives from its spec, and replaces when tokens are added."""

from __future__ import annotations

from functools import cached_property

from msgspec.structs import replace

from piecemill import spec
from piecemill.calls.runtime import Runtime, normalize_all
from piecemill.compat.tokenizers.decoding import decoding_as_tokenizers
from piecemill.compat.tokenizers.recipe import Recipe, Recipes, TokenizerEngine
from piecemill.spec.added_texts import matched_texts
from piecemill.spec.models import Kind
from piecemill.spec.vocabulary import Vocabulary
from piecemill.tokenizer import build


def _skipping_by_text(description: spec.Spec) -> spec.Spec:
    """`tokenizers` decides whether to skip a special token by its text after normalizing."""
    tokens = description.added_tokens
    if not any(token.special and token.normalized for token in tokens):
        return description
    specials = {token.content for token in tokens if token.special}
    texts = matched_texts(description, normalize_all)
    marked = (
        replace(token, visible=text not in specials) if token.special else token
        for token, text in zip(tokens, texts, strict=True)
    )
    return replace(description, added_tokens=tuple(marked))


class Tables:
    """Everything derived from a spec. Parts are built on first use, so adding tokens is cheap."""

    def __init__(
        self, description: spec.Spec, post_processor: object, earlier: Tables | None = None
    ) -> None:
        self.spec, self.post_processor = description, post_processor
        self.vocabulary: Vocabulary = Vocabulary(
            description, earlier.vocabulary if earlier else None
        )
        # The most recent runtime, whose tables the next one reuses after tokens are added.
        self.runtime: Runtime | None = earlier.runtime if earlier else None

    @cached_property
    def engine(self) -> TokenizerEngine:
        description = decoding_as_tokenizers(_skipping_by_text(self.spec))
        tok = build(description, shared=self.runtime)
        self.runtime = tok.runtime
        return TokenizerEngine(tok, self.post_processor)

    @cached_property
    def recipes(self) -> Recipes:
        return self.engine.cached(Recipe)

    @cached_property
    def added_names(self) -> dict[int, str]:
        ids = (token.id for token in self.spec.added_tokens)
        return dict(zip(ids, matched_texts(self.spec, normalize_all), strict=True))

    @cached_property
    def sizes(self) -> tuple[int, int]:
        """How many tokens there are without the added ones, and with them."""
        vocab, added = self.spec.model.vocab, [token.content for token in self.spec.added_tokens]
        size = len(vocab) - bytes(vocab.kinds).count(Kind.ABSENT)
        return size, size + len(added) - len(vocab.find(added))

"""The settings of one call of `train`, and the steps that BPE and Unigram training share."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Protocol

from piecemill.calls.runtime import Backend, Runtime
from piecemill.calls.texts import as_rows
from piecemill.rows.engine import Texts
from piecemill.spec import Spec
from piecemill.spec.added import id_count
from piecemill.spec.vocabulary import Vocabulary

if TYPE_CHECKING:
    from piecemill.training.alphabet import PieceRules
    from piecemill.training.sources import TextBatch


class Words(Protocol):
    """The distinct words of some texts, with their counts. Each back end implements this."""

    def add(self, texts: Texts) -> None:
        """Count more texts. This must not be called after any other method."""

    def characters(self) -> dict[str, int]:
        """How often each character occurs."""

    def cut(self, classes: bytes, byte_level: bool) -> None:
        """Split the words at places that no token may span, given each code point's class."""

    def merges(
        self, start: Spec, lengths: Sequence[int], longest: int, count: int
    ) -> Iterator[list[int]]:
        """Yield up to `count` merges in all, as flat lists of left, right and merged ids."""


class Job:
    """One training run. It starts from the tokenizer `spec` and must reach `vocab_size` ids."""

    def __init__(
        self,
        spec: Spec,
        vocab_size: int,
        rules: PieceRules,
        threads: int | None,
        backend: Backend,
        progress: bool | None,
    ) -> None:
        self.spec, self.vocab_size, self.rules, self.threads = spec, vocab_size, rules, threads
        self.require_at_least(id_count(spec), "the ids that training starts from")
        self.blank = Runtime(Vocabulary(spec), backend, threads)
        self.backend = self.blank.backend
        if progress is None:
            progress = "ipykernel" in sys.modules or (
                sys.stderr is not None and sys.stderr.isatty()
            )
        self._shows_progress = progress

    def require_at_least(self, needed: int, what: str) -> None:
        """Raise if `vocab_size` is too small for the ids that `what` describes."""
        if self.vocab_size < needed:
            raise ValueError(f"vocab_size is {self.vocab_size}, but {what} need at least {needed}")

    def require_at_most(self, reachable: int) -> None:
        """Raise if `vocab_size` is more than the text can fill."""
        if self.vocab_size > reachable:
            raise ValueError(
                f"vocab_size is {self.vocab_size}, but this text can reach at most {reachable}; "
                "lower it or give more text"
            )

    @contextmanager
    def stage(self, name: str, total: int | None, unit: str) -> Iterator[Callable[[int], Any]]:
        """Show a progress bar, and yield the function that advances it."""
        if not self._shows_progress:
            yield lambda _: None
            return
        from tqdm import tqdm

        with tqdm(desc=name, total=total, unit=unit, unit_scale=True) as bar:
            yield bar.update

    def count(self, words: Words, batches: Iterable[TextBatch]) -> None:
        """Read the whole input into `words`."""
        with self.stage("counting words", None, "B") as advance:
            for batch in batches:
                try:
                    words.add(as_rows("texts", batch.texts, self.backend == "native"))
                except UnicodeError:
                    batch.check_texts()
                    raise
                advance(batch.size)

"""What one call of `train` has been asked, and the steps that every model shares."""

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
    from piecemill.training.sources import Batch


class Words(Protocol):
    """The distinct words of some texts, with their counts. Each back end has its own."""

    def add(self, texts: Texts) -> None:
        """Count more texts. This comes before any other method."""

    def characters(self) -> dict[str, int]:
        """How often each character occurs."""

    def cut(self, classes: bytes, byte_level: bool) -> None:
        """Cut the words wherever no piece may reach across, given each code point's class."""

    def merges(
        self, start: Spec, lengths: Sequence[int], longest: int, count: int
    ) -> Iterator[list[int]]:
        """Up to `count` rows of (left, right, merged), some at a time and end to end."""


class Job:
    """`spec` is the tokenizer to start from, and `vocab_size` the size to reach."""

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
        self.check_room(id_count(spec), "the ids that training starts from")
        self.blank = Runtime(Vocabulary(spec), backend, threads)
        self.backend = self.blank.backend
        if progress is None:
            progress = "ipykernel" in sys.modules or (
                sys.stderr is not None and sys.stderr.isatty()
            )
        self._shows_progress = progress

    def check_room(self, needed: int, what: str) -> None:
        """Refuse a size that is too small."""
        if self.vocab_size < needed:
            raise ValueError(f"vocab_size is {self.vocab_size}, but {what} need at least {needed}")

    def check_reach(self, reachable: int) -> None:
        """Refuse a size that is too large."""
        if self.vocab_size > reachable:
            raise ValueError(
                f"vocab_size is {self.vocab_size}, but this text can reach at most {reachable}; "
                "lower it or give more text"
            )

    @contextmanager
    def stage(self, name: str, total: int | None, unit: str) -> Iterator[Callable[[int], Any]]:
        """Show a progress bar, and give the function that moves it on."""
        if not self._shows_progress:
            yield lambda _: None
            return
        from tqdm import tqdm

        with tqdm(desc=name, total=total, unit=unit, unit_scale=True) as bar:
            yield bar.update

    def count(self, words: Words, batches: Iterable[Batch]) -> None:
        """Read the whole input into `words`."""
        with self.stage("counting words", None, "B") as advance:
            for batch in batches:
                try:
                    words.add(as_rows("texts", batch.texts, self.backend == "native"))
                except UnicodeError:
                    batch.explain()
                    raise
                advance(batch.size)

"""The C++ core behind the `Engine` contract."""

from __future__ import annotations

from functools import partial

from piecemill.base import limits
from piecemill.base.core import core
from piecemill.native.cpus import default_threads
from piecemill.native.normalize import normalize_all
from piecemill.native.pipeline import assemble
from piecemill.native.shelf import Shelf
from piecemill.native.tables import table
from piecemill.rows.engine import Aligned, Rows
from piecemill.rows.plan import Plan
from piecemill.spec import Spec
from piecemill.spec.added_texts import matched_texts


class NativeEngine:
    """Builds every table that encoding needs, but for those that an `earlier` engine has."""

    def __init__(self, spec: Spec, threads: int | None, earlier: object = None) -> None:
        self._spec = spec
        self._shelf: Shelf = Shelf(earlier._shelf if isinstance(earlier, NativeEngine) else None)
        self._added_texts = matched_texts(spec, partial(normalize_all, shelf=self._shelf))
        pipeline, model = assemble(spec, self._added_texts, self._shelf)
        self._engine = core.Engine(
            pipeline=pipeline,
            model=model,
            spec_model=spec.model,
            trims=spec.template.trims,
            whitespace=table(("whitespace", 1)),
            threads=threads or min(default_threads(), limits.THREADS),
            aligned_type=Aligned,
            rows_type=Rows,
        )

    def encoder(self, plan: Plan, /) -> core.Encoder:
        return core.Encoder(self._engine, plan)

    def decoder(self) -> core.Decoder:
        from piecemill.native.decode import decoder

        return decoder(self._spec, self._added_texts)

"""Implements the `Engine` protocol with the C++ core."""

from __future__ import annotations

from functools import partial

from piecemill.base.core import core
from piecemill.native.cpus import default_threads
from piecemill.native.table_cache import TableCache
from piecemill.rows.engine import Aligned, Compiled, Rows
from piecemill.rows.plan import Plan
from piecemill.spec import Spec
from piecemill.spec.added_texts import matched_texts


class NativeEngine:
    """Builds the tables for encoding, and reuses those that `earlier` already has.

    `earlier` may be another engine or a compiled file. The planner's modules are imported only if
    something has to be built, which keeps opening a compiled file fast.
    """

    def __init__(self, spec: Spec, threads: int | None, earlier: object = None) -> None:
        self._spec = spec
        self._table_cache: TableCache = TableCache(
            earlier._table_cache if isinstance(earlier, NativeEngine) else None
        )
        self._added_texts: list[str] = []
        file = earlier.stored if isinstance(earlier, NativeEngine) else earlier
        self.stored: Compiled | None = (
            file if isinstance(file, Compiled) and file.spec is spec else None
        )
        self._decoder: core.Decoder | None
        self.tables, self._decoder = (self.stored and self.stored.tables) or (self._build(), None)
        self._engine = core.Engine(
            tables=self.tables,
            spec_model=spec.model,
            threads=threads or default_threads(),
            aligned_type=Aligned,
            rows_type=Rows,
        )

    def _build(self) -> core.EngineTables:
        from piecemill.native.normalize import normalize_all
        from piecemill.native.pipeline import assemble

        self._added_texts = matched_texts(
            self._spec, partial(normalize_all, table_cache=self._table_cache)
        )
        return assemble(self._spec, self._added_texts, self._table_cache)

    def encoder(self, plan: Plan, /) -> core.Encoder:
        return core.Encoder(self._engine, plan)

    def decoder(self) -> core.Decoder:
        if self._decoder is not None:
            return self._decoder
        from piecemill.native.decode import decoder

        return decoder(self._spec, self._added_texts)

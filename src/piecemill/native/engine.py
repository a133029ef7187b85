"""The C++ core behind the `Engine` contract."""

from __future__ import annotations

from collections.abc import Sequence

from piecemill import _core, limits
from piecemill.engine import Decodes, Plan
from piecemill.native.cpus import default_threads
from piecemill.native.pipeline import plan
from piecemill.native.tables import table
from piecemill.spec import Spec


class NativeEngine:
    """Builds every table that encoding needs. Those for decoding wait for the first decode."""

    def __init__(self, spec: Spec, threads: int | None) -> None:
        self._spec = spec
        self._decoder: Decodes | None = None
        threads = threads or min(default_threads(), limits.THREADS)
        self.core = _core.Engine(
            *plan(spec), spec.template.trims, table(("whitespace", 1)), threads
        )

    def encoder(self, plan: Plan, /) -> _core.Encoder:
        return _core.Encoder(self.core, plan)

    def decode(self, ids: Sequence[int], skip_special: bool, skip_unknown: bool, /) -> str:
        return (self._decoder or self._build_decoder()).decode(ids, skip_special, skip_unknown)

    def decode_bytes(self, ids: Sequence[int], skip_special: bool, skip_unknown: bool, /) -> bytes:
        decoder = self._decoder or self._build_decoder()
        return decoder.decode_bytes(ids, skip_special, skip_unknown)

    def _build_decoder(self) -> Decodes:
        from piecemill.native.decode import decoder

        self._decoder = built = decoder(self._spec)
        return built

"""`Runtime`, through which features such as chunking reach a tokenizer's spec and engine."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from piecemill.base import limits
from piecemill.base.arguments import choice, integer
from piecemill.base.core import HAS_CORE, require_core, warn_of_reference
from piecemill.calls.options import Options, make_plan
from piecemill.native.engine import NativeEngine
from piecemill.rows.engine import Compiled, Decoder, Encoder, Engine
from piecemill.rows.plan import Plan
from piecemill.spec import Spec
from piecemill.spec.added_texts import matched_texts
from piecemill.spec.check import check
from piecemill.spec.normalizers import Normalizer
from piecemill.spec.vocabulary import Vocabulary

if TYPE_CHECKING:
    from piecemill.calls.stream import StreamRules

Backend = Literal["auto", "native", "python"]


class Bound(NamedTuple):
    """The validated options of one call, and an encoder that applies them."""

    encoder: Encoder
    plan: Plan


class Runtime:
    """A spec with its engine. It is immutable, except that some parts are built on first use.

    Attributes:
        backend: "native" or "python".
        threads: As the user gave it.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        backend: Backend,
        threads: int | None,
        earlier: Runtime | Compiled | None = None,
    ) -> None:
        """Tables of an `earlier` runtime or compiled file are reused where they are the same."""
        check_engine_options(backend, threads)
        self.vocabulary, self.threads = vocabulary, threads
        if not (isinstance(earlier, Compiled) and earlier.tables):
            check(self.spec)
        shared: object = earlier.engine if isinstance(earlier, Runtime) else earlier
        self.engine: Engine
        self.engine, self.backend = _build_engine(self.spec, backend, threads, shared)
        # The cache holds no reference to `self`, since a cycle would keep the tables in memory
        # until the next garbage collection.
        self._bind: Callable[..., Bound] = lru_cache(256, typed=True)(
            partial(_bind, self.engine, vocabulary)
        )

    @property
    def spec(self) -> Spec:
        """The description of the tokenizer."""
        return self.vocabulary.spec

    def bind(self, paired: bool, options: Options) -> Bound:
        """Validate the options of an encoding call, or find them in the cache."""
        if isinstance(options.parse_special, set):
            options = options._replace(parse_special=frozenset(options.parse_special))
        try:
            return self._bind(paired, *options)
        except TypeError:
            pass  # An option may be unhashable. Any other error is raised again below.
        return _bind(self.engine, self.vocabulary, paired, *options)

    @cached_property
    def decoder(self) -> Decoder:
        """The engine's decoder."""
        self.vocabulary.check_file()
        return self.engine.decoder()

    @cached_property
    def stream_rules(self) -> StreamRules:
        """What all of this tokenizer's streams share."""
        from piecemill.calls.stream import StreamRules

        return StreamRules(self.vocabulary)

    @cached_property
    def token_bytes(self) -> tuple[bytes, ...]:
        """What each id adds in the middle of a text."""
        from piecemill.calls.token_bytes import token_bytes

        return token_bytes(self.vocabulary, partial(decoder_of, backend=self.backend))


class HasRuntime(Protocol):
    """A `Tokenizer`, as seen by the packages that may not import that class."""

    @property
    def runtime(self) -> Runtime: ...


def check_engine_options(backend: Backend, threads: int | None) -> None:
    """Validate the options that choose and size an engine."""
    choice("backend", backend, ("auto", "native", "python"))
    if threads is not None:
        integer("threads", threads, 1, limits.THREADS)


def normalize_all(normalizers: Sequence[Normalizer], texts: list[str]) -> list[str]:
    """Normalize each text without building a tokenizer. Uses the core if it is installed."""
    if HAS_CORE:
        from piecemill.native import normalize as native

        return native.normalize_all(normalizers, texts)
    from piecemill.reference import normalize as reference

    return reference.normalize_all(normalizers, texts)


def decoder_of(spec: Spec, backend: Backend = "auto") -> Decoder:
    """Build only a decoder, without the tables for encoding."""
    texts = matched_texts(spec, normalize_all)
    if HAS_CORE and backend != "python":
        from piecemill.native import decode as native

        return native.decoder(spec, texts)
    from piecemill.reference import decode as reference

    return reference.Decoder(spec, texts)


def _build_engine(
    spec: Spec, backend: Backend, threads: int | None, earlier: object
) -> tuple[Engine, Backend]:
    if backend != "python" and HAS_CORE:
        return NativeEngine(spec, threads, earlier), "native"
    if backend == "native":
        require_core('backend="native"')
    if backend == "auto":
        warn_of_reference()
    from piecemill.reference.encoder import ReferenceEngine

    return ReferenceEngine(spec), "python"


def _bind(engine: Engine, vocabulary: Vocabulary, paired: bool, *options: Any) -> Bound:
    plan = make_plan(vocabulary.spec, paired, Options(*options))
    return Bound(engine.encoder(plan), plan)

"""Implements `Tokenizer.compile`, which writes a tokenizer's built tables to one file."""

from __future__ import annotations

import os
from itertools import product
from pathlib import Path

from piecemill.base import limits
from piecemill.base.atomic import atomic_write
from piecemill.base.core import core, require_core
from piecemill.calls.options import Options, PaddingOptions, make_padding, make_plan
from piecemill.calls.runtime import Runtime
from piecemill.formats import pickled
from piecemill.formats.saving.file_names import check_compiled_name
from piecemill.native.engine import NativeEngine
from piecemill.rows.plan import Plan, Presets
from piecemill.spec import Spec
from piecemill.spec.check import check, check_columns
from piecemill.spec.controls import control_ids


def compile_to(runtime: Runtime, path: str | os.PathLike[str]) -> None:
    """`Tokenizer.compile`."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be a str or a path, not {type(path).__name__}")
    if not os.path.basename(path) or (target := Path(path)).is_dir():
        raise IsADirectoryError(f"{os.fspath(path)!r} is a folder; name a file, such as model.mill")
    check_compiled_name(target)
    require_core("Compiling a tokenizer")
    spec, engine = runtime.spec, runtime.engine
    if not isinstance(engine, NativeEngine) or engine.stored:
        # Tables from a compiled file are untrusted and may not match its spec. So they are rebuilt
        # from the spec, never copied to the new file.
        check(spec)
        check_columns(spec.model)
        engine = NativeEngine(spec, threads=1)
    data = core.compile(pickled.dump(spec), engine.tables, engine.decoder(), _presets(spec))
    with atomic_write(target) as file:
        file.write(data)


def _presets(spec: Spec) -> Presets:
    """Precompute the plan for every combination of options that the C library accepts.

    The C library cannot run Python's validation, so an invalid combination stores its error
    message.
    """
    switches, ends = (False, True), (None, True, False)
    return Presets(
        rows=[_plan_or_error(spec, *row) for row in product(switches, switches, ends, ends)],
        padding=make_padding(spec, PaddingOptions()),
        control_ids=sorted(control_ids(spec)),
        roles=spec.roles,
        model_max_length=spec.model_max_length,
        longest_text=limits.TEXT_CHARACTERS,
    )


def _plan_or_error(
    spec: Spec, paired: bool, add_specials: bool, bos: bool | None, eos: bool | None
) -> Plan | str:
    try:
        return make_plan(spec, paired, Options(add_specials, bos, eos))
    except ValueError as error:
        return str(error)

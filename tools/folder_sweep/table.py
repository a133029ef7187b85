"""Writing the table of classes and model types that piecemill reads."""

import json
from pathlib import Path
from typing import Any

from folder_sweep import layouts, probes, registry
from folder_sweep.versions import Versions

PATH = Path(__file__).resolve().parents[2] / "src" / "piecemill" / "formats/folder/class_table.json"


def write(versions: Versions) -> None:
    """Measure both versions, and replace the table."""
    old, new = versions.on_both(registry.listing)
    names, types = sorted(old[1] | new[1]), sorted(old[2] | new[2])
    root = layouts.build(versions, names, old[1])
    behaviors = versions.on_both(probes.classes, root, names)
    old_types, new_types = versions.on_both(probes.model_types, types)
    classes = {name: _row(*(side[name] for side in behaviors)) for name in names}
    model_types = {name: [old_types[name][0], *new_types[name]] for name in types}
    parts = [
        f'"versions": {json.dumps([old[0], new[0]])}',
        f'"classes": {_one_a_line(classes)}',
        f'"model_types": {_one_a_line(model_types)}',
    ]
    PATH.write_text("{\n" + ",\n".join(parts) + "\n}\n", "utf-8")
    print(f"{PATH}: {len(names)} classes and {len(types)} model types")


def _row(old: dict[str, Any] | None, new: dict[str, Any] | None) -> list[dict[str, Any] | None]:
    """Both behaviors, without empty fields and without post-processors that only one builds."""
    first, second = old or {}, new or {}
    usual = (
        first.get("post_processor")
        if first.get("post_processor") == second.get("post_processor")
        else None
    )
    conditional = {
        key: patterns
        for key, patterns in first.get("post_processors_if", {}).items()
        if patterns == second.get("post_processors_if", {}).get(key)
        and patterns not in (None, usual)
    }
    shared = {"post_processor": usual, "post_processors_if": conditional}
    return [side and {k: v for k, v in (side | shared).items() if v} for side in (old, new)]


def _one_a_line(rows: dict[str, Any]) -> str:
    lines = (f'  "{key}": {json.dumps(row, ensure_ascii=False)}' for key, row in rows.items())
    return "{\n" + ",\n".join(lines) + "\n}"

"""Building the folders, comparing piecemill with both versions on each, and counting."""

import random
import re
from collections import defaultdict
from pathlib import Path

import piecemill
from folder_sweep import cases, judging, layouts, observing, registry
from folder_sweep.calling import Row
from folder_sweep.cases import Case
from folder_sweep.observing import Seen
from folder_sweep.versions import Versions
from piecemill.formats.folder import class_table

# How many folders of each class, and how many of all model types, a quick run takes.
_QUICK_OF_A_CLASS, _QUICK_OF_TYPES = 4, 100


def run(versions: Versions, quick: bool, only: str) -> int:
    """Print the faults and the counts, and return the exit status."""
    old, new = versions.on_both(registry.listing)
    names, types = sorted(old[1] | new[1]), sorted(old[2] | new[2])
    table = class_table.table()
    if lacking := sorted({*names, *types} - table.classes.keys() - table.model_types.keys()):
        print(f"Run `python tools/folder_sweep table`, as the table lacks: {', '.join(lacking)}")
        return 1
    root = layouts.build(versions, names, old[1])
    chosen = [case for case in _cases(root, names, types, quick) if re.search(only, case.label)]
    folders = [
        layouts.variant(versions.scratch / str(number), root, case.layout, case.files)
        for number, case in enumerate(chosen)
    ]
    outcomes: dict[tuple[str, bool], dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    wrong = 0
    for case, folder, *seen in zip(
        chosen, folders, *versions.on_both(observing.observe, folders), strict=True
    ):
        outcome, faults = _compare(case, folder, *seen)
        kind = "classes" if case.subject in names else "model types"
        # A model type is counted by its own class, not by the other classes that were tried on it.
        if faults or kind == "classes" or case.variation.startswith("no class"):
            outcomes[kind, case.has_json][case.subject].add(outcome)
        wrong += bool(faults)
        for fault in faults[:3]:
            print(f"{case.label}: {fault}")
    for (kind, has_json), subjects in outcomes.items():
        _print_counts(f"{kind} {'with' if has_json else 'without'} a tokenizer.json", subjects)
    print(f"{len(chosen)} folders on transformers {old[0]} and {new[0]}, {wrong} wrong")
    return int(wrong > 0 or not chosen)


def _cases(root: Path, names: list[str], types: list[str], quick: bool) -> list[Case]:
    rng, found = random.Random(0), []
    for name in names:
        rows = list(cases.of_class(root, name))
        found += rng.sample(rows, min(len(rows), _QUICK_OF_A_CLASS)) if quick else rows
    rows = [
        case
        for name in types
        for case in cases.of_model_type(
            root, name, class_table.choose("", name).name or class_table.GENERIC
        )
    ]
    return found + (rng.sample(rows, _QUICK_OF_TYPES) if quick else rows)


def _compare(case: Case, folder: Path, old: Seen | None, new: Seen | None) -> tuple[str, list[str]]:
    try:
        tok = piecemill.load(folder)
    except piecemill.LoadError as error:
        cause = str(error).replace(str(folder), "")
        is_right = _may_be_refused(case, cause, [side for side in (old, new) if side])
        return ("refused", []) if is_right else ("wrong", [f"refused: {cause}"])

    def encode(text: str, pair: str | None = None, special: bool = True) -> Row:
        found = tok.encode_with_offsets(text, pair, add_special_tokens=special, parse_special=True)
        return found.ids.tolist(), found.type_ids.tolist()

    facts = {key: getattr(tok, key) for key in ("bos_id", "eos_id", "pad_id", "padding_side")}
    facts["has_type_ids"] = "token_type_ids" in tok([""])
    added = {token.content: token for token in tok.runtime.spec.added_tokens}
    ours = Seen(observing.ids_of(encode), facts, {}, added, False)
    faults = list(judging.faults(case, ours, old, new))
    return "wrong" if faults else "equal" if old or new else "file", faults


def _may_be_refused(case: Case, cause: str, seen: list[Seen]) -> bool:
    """A refusal must name its cause. A class that just runs a `tokenizer.json` must load."""
    if not seen:
        return True
    stated = case.settings.get("tokenizer_class", case.subject)
    is_named = any(name in cause for name in (repr(stated), *case.settings))
    is_python = case.layout not in layouts.FAMILY_OF or not all(side.stages for side in seen)
    return is_named and (is_python or not case.has_json)


def _print_counts(title: str, subjects: dict[str, set[str]]) -> None:
    groups = defaultdict(list)
    for subject, found in subjects.items():
        groups[next(o for o in ("wrong", "equal", "refused", "file") if o in found)].append(subject)
    print(f"{len(subjects)} {title}:")
    meanings = {"file": "read as their file, where neither version opens the sample"}
    for outcome, members in sorted(groups.items()):
        listed = f": {' '.join(members)}" if outcome != "equal" and len(members) < 60 else ""
        print(f"  {len(members)} {meanings.get(outcome, outcome)}{listed}")

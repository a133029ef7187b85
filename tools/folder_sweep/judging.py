"""Decides whether piecemill's ids for a folder are right, given what the two versions did.

Nothing here reads piecemill's class table, so a wrong entry in that table is detected.
"""

import json
from collections.abc import Container, Iterator
from itertools import zip_longest
from typing import Any

from tokenizers import Tokenizer

from folder_sweep.calling import Row, Slots
from folder_sweep.cases import PAIRS, TEXTS, Case
from folder_sweep.observing import Ids, Seen, ids_of

_MEMBERS = {"normalizer": "normalizers", "pre_tokenizer": "pretokenizers"}


def faults(case: Case, ours: Seen, old: Seen | None, new: Seen | None) -> Iterator[str]:
    """How piecemill's ids and facts depart from the right ones."""
    seen = [side for side in (old, new) if side]
    if not seen:
        return
    fallbacks = _fallbacks(case, seen, ours.added) if case.has_json else [s.ids for s in seen]
    for at, (text, mine) in enumerate(zip(TEXTS, ours.ids.bodies, strict=True)):
        right = _right([side.ids.bodies[at] for side in seen], [f.bodies[at] for f in fallbacks])
        if mine not in right:
            yield f"{text!r}: {_difference(mine, right[0])}"
    if old and old.builds_ends and {"add_bos_token", "add_eos_token"} & case.settings.keys():
        # The versions may give different ids to an EOS token that the vocabulary lacks.
        post_processors = [_with_eos(old, side.facts["eos_id"]) for side in seen]
    else:
        post_processors = _right(
            [side.ids.post_processor for side in seen], [f.post_processor for f in fallbacks]
        )
    if ours.ids.post_processor not in post_processors:
        yield f"the post-processor: {ours.ids.post_processor}, not {post_processors[0]}"
    if old and new:
        rows = zip(PAIRS, ours.ids.pairs, old.ids.pairs, new.ids.pairs, strict=True)
        yield from (f"the pair {pair} differs" for pair, mine, a, b in rows if a == b != mine)
        for key, value in old.facts.items():
            if value is not None and value == new.facts[key] != ours.facts[key]:
                yield f"{key}: {ours.facts[key]}, not {value}"


def _with_eos(side: Seen, eos: int) -> list[Slots]:
    own = side.facts["eos_id"]
    return [
        [(eos if id == own else id, kind) for id, kind in row] for row in side.ids.post_processor
    ]


def _difference(mine: list[int], right: list[int]) -> str:
    at = next(i for i, (a, b) in enumerate(zip_longest(mine, right)) if a != b)
    return f"from id {at} on {mine[at : at + 6]}, not {right[at : at + 6]}"


def _right(theirs: list[Any], fallbacks: list[Any]) -> list[Any]:
    if len(theirs) == 1:
        # The other version cannot open the folder.
        return [*theirs, *fallbacks]
    return theirs[:1] if theirs[0] == theirs[1] else fallbacks


def _fallbacks(case: Case, seen: list[Seen], our_tokens: Container[str]) -> list[Ids]:
    """The ids that are right where the versions disagree: the file's, with what both do to it."""
    file = case.files["tokenizer.json"]
    fast = [side for side in seen if side.stages]
    if not fast:
        return [side.ids for side in seen]
    voted = dict(file)
    for key, members in _MEMBERS.items():
        own, *theirs = (_flat(source[key], members) for source in (file, *(s.stages for s in fast)))
        voted[key] = {"type": "Sequence", members: _vote(own, theirs[0], theirs[-1])}
    found = []
    for side in fast:
        # A token that only one version adds counts if piecemill has it too, since a role or the
        # post-processor can make it a control token.
        added = {
            text: token
            for text, token in side.added.items()
            if sum(text in other.added for other in fast) == 2 or text in our_tokens
        }
        added |= {
            token["content"]: token
            for token in file["added_tokens"]
            if any(other.added.get(token["content"]) == token for other in fast)
        }
        tokens = {"added_tokens": sorted(added.values(), key=lambda token: token["id"])}
        # If only one version runs the file, the file's own steps are accepted too.
        found += [_run(each | tokens) for each in ([voted] if len(fast) == 2 else [voted, file])]
    if len(seen) == 1:
        found.append(_run(file))
    elif all(_steps(side.stages) != _steps(file) for side in fast) and "legacy" in case.settings:
        # Both versions apply `legacy`, by steps that cannot be compared one by one.
        found += [side.ids for side in fast]
    return found


def _steps(source: dict[str, Any]) -> list[Any]:
    return [_flat(source[key], members) for key, members in _MEMBERS.items()]


def _flat(step: Any, members: str) -> list[Any]:
    return [] if step is None else step.get(members, [step])


def _vote(own: list[Any], old: list[Any], new: list[Any]) -> list[Any]:
    """The steps that both versions have, or else the file's with the fields on which they agree."""
    if old == new:
        return old
    steps = []
    for step in own:
        first, second = ([s for s in side if s["type"] == step["type"]] for side in (old, new))
        if len(first) == len(second) == 1:
            step = step | {key: value for key, value in first[0].items() if second[0][key] == value}
        steps.append(step)
    return steps


def _run(file: dict[str, Any]) -> Ids:
    tokenizer = Tokenizer.from_str(json.dumps(file))

    def encode(text: str, pair: str | None = None, special: bool = True) -> Row:
        found = tokenizer.encode(text, pair, add_special_tokens=special)
        return found.ids, found.type_ids

    return ids_of(encode)

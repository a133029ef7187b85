# /// script
# dependencies = ["tokenizers==0.23.3", "regex==2025.11.3", "unicodedata2==15.1.0"]
# ///
"""Write src/piecemill/base/unicode/tables.json by asking `tokenizers` about every code point.

Its components each use another version of Unicode, so no one database has these tables. The pins
above matter: that `regex` has Unicode 17, for graphemes, and that `unicodedata2` has 15.1.
"""

import json
from collections.abc import Callable, Iterable
from itertools import accumulate, chain, groupby
from pathlib import Path

import regex
import unicodedata2
from tokenizers import Regex, normalizers, pre_tokenizers

TARGET = Path(__file__).parent.parent / "src/piecemill/base/unicode/tables.json"
EVERY = "".join(map(chr, chain(range(0xD800), range(0xE000, 0x110000))))
HANGUL = range(0xAC00, 0xD7A4)
CATEGORIES = {
    "L": "ultmo",
    "M": "nce",
    "N": "dlo",
    "P": "cdseifo",
    "S": "mcko",
    "Z": "slp",
    "C": "cfon",
}
POSIX = "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit"
BINARY = (
    "Alphabetic Lowercase Uppercase White_Space Any Assigned Cased LC Ideographic Emoji "
    "Emoji_Presentation Emoji_Modifier Emoji_Modifier_Base Emoji_Component Extended_Pictographic "
    "Regional_Indicator Letter Mark Number Punctuation Symbol Separator Other"
)
# In the order of their values, from 1. A later class overrides an earlier one.
GRAPHEME_CLASSES = (
    *("GCB=CR", "GCB=LF", "GCB=Control", "GCB=Extend", "InCB=Extend", "InCB=Linker", "GCB=ZWJ"),
    *("GCB=RI", "GCB=Prepend", "GCB=SpacingMark", "GCB=L", "GCB=V", "GCB=T", "GCB=LV", "GCB=LVT"),
    *("Extended_Pictographic", "InCB=Consonant"),
)

Table = list[int]


def runs(values: dict[str, int]) -> list[tuple[int, int, int]]:
    """The first and last code point and the value of each run of neighbours with one value."""
    rows = enumerate(sorted((ord(character), value) for character, value in values.items()))
    groups = (list(g) for _, g in groupby(rows, lambda row: (row[1][0] - row[0], row[1][1])))
    return [(group[0][1][0], *group[-1][1]) for group in groups]


def as_ranges(characters: Iterable[str]) -> Table:
    """Flat rows of first and last."""
    return [point for run in runs(dict.fromkeys(characters, 1)) for point in run[:2]]


def as_classes(values: dict[str, int]) -> Table:
    """Flat rows of first, last and value."""
    return list(chain.from_iterable(runs(values)))


def as_mapping(mapping: dict[str, str]) -> list[Table]:
    """Keys, bounds and values."""
    return [
        [ord(key) for key in mapping],
        list(accumulate(map(len, mapping.values()), initial=0)),
        [ord(character) for character in "".join(mapping.values())],
    ]


def matching(atom: str, among: str = EVERY) -> str:
    """The characters that a one-character pattern matches in Oniguruma."""
    others = Regex(rf"(?:(?!{atom})\O){{1,1000}}")
    return normalizers.Replace(others, "").normalize_str(among)


def changes(normalizer: normalizers.Normalizer) -> dict[str, str]:
    """The normalizer's output for each character that it changes."""
    # No normalizer changes or produces this private-use character.
    separator = "\ue000"
    if not normalizer.normalize_str(separator):
        separator = "a"  # BERT's cleaning deletes the private-use character, but keeps this one.
    characters = EVERY.replace(separator, "")
    parts = normalizer.normalize_str(separator.join(characters)).split(separator)
    return {old: new for old, new in zip(characters, parts, strict=True) if old != new}


def deleted(normalizer: normalizers.Normalizer) -> set[str]:
    """The characters that a normalizer deletes."""
    return {old for old, new in changes(normalizer).items() if not new}


def words(pre_tokenizer: pre_tokenizers.PreTokenizer, text: str) -> list[str]:
    """The words into which a pre-tokenizer splits a text."""
    return [word for word, _ in pre_tokenizer.pre_tokenize_str(text)]


def dropped(pre_tokenizer: pre_tokenizers.PreTokenizer) -> set[str]:
    """The characters that a pre-tokenizer drops."""
    return set(EVERY) - set("".join(words(pre_tokenizer, EVERY)))


def cut_from(
    pre_tokenizer: pre_tokenizers.PreTokenizer, filler: str, among: str = EVERY
) -> set[str]:
    """The characters that a pre-tokenizer separates from `filler`."""
    text = filler + filler.join(among) + filler
    return {word for word in words(pre_tokenizer, text) if len(word) == 1} - {filler}


def bert(step: str) -> normalizers.Normalizer:
    """One step of BERT's normalizer."""
    steps = ("clean_text", "handle_chinese_chars", "strip_accents", "lowercase")
    return normalizers.BertNormalizer(**{name: name == step for name in steps})


def component_ranges() -> dict[str, Iterable[str]]:
    """The classes of the normalizers and pre-tokenizers."""
    nmt = changes(normalizers.Nmt())
    return {
        "whitespace": dropped(pre_tokenizers.WhitespaceSplit()),
        "punctuation": dropped(pre_tokenizers.Punctuation("removed")),
        "numeric": cut_from(pre_tokenizers.Digits(individual_digits=True), "a"),
        "word": cut_from(pre_tokenizers.Whitespace(), "!"),
        "bert_control": deleted(bert("clean_text")),
        "bert_chinese": changes(bert("handle_chinese_chars")),
        "bert_mark": deleted(bert("strip_accents")),
        "combining_mark": deleted(normalizers.StripAccents()),
        "nmt_deleted": [old for old, new in nmt.items() if not new],
        "nmt_space": [old for old, new in nmt.items() if new],
    }


def regex_ranges() -> dict[str, Iterable[str]]:
    """Oniguruma's classes. Properties are keyed as it compares them: lower case, no separators."""
    tables: dict[str, Iterable[str]] = {}
    for major, minors in CATEGORIES.items():
        tables[major] = members = matching(rf"\p{{{major}}}")
        tables |= {major + minor: matching(rf"\p{{{major}{minor}}}", members) for minor in minors}
    # Outside brackets, \w also matches a few Latin-1 numbers.
    tables["bare_word"] = matching(r"\w")
    tables["posix_punct"] = matching("[[:punct:]]")
    for name in (POSIX + " " + BINARY).split():
        tables["p:" + name.lower().replace("_", "")] = matching(rf"[\p{{{name}}}]")
    assigned = matching(r"[^\p{Cn}\p{Co}]")
    for name in sorted(regex._regex.get_properties()["SCRIPT"][1]):
        try:
            members = matching(rf"\p{{{name}}}", assigned)
        except Exception:  # tokenizers raises this for a script that Oniguruma lacks.
            continue
        if members:
            tables["p:" + name.lower()] = members
    tables["new_in_16"] = [c for c in assigned if unicodedata2.category(c) == "Cn"]
    return tables


def scripts() -> dict[str, int]:
    """A number for each script that UnicodeScripts tells apart."""
    pre_tokenizer = pre_tokenizers.UnicodeScripts()
    known = "".join(sorted(cut_from(pre_tokenizer, "a") | cut_from(pre_tokenizer, "α")))
    waiting = {run[0]: run for run in words(pre_tokenizer, known)}
    numbers: dict[str, int] = {}
    number = 0
    while waiting:
        number += 1
        others = cut_from(pre_tokenizer, next(iter(waiting)), "".join(waiting))
        for first in waiting.keys() - others:
            numbers |= dict.fromkeys(waiting.pop(first), number)
    return numbers


def combining_classes() -> dict[str, int]:
    """The combining class of each mark that `tokenizers` reorders. Unicode never changes one."""
    nfd = normalizers.NFD().normalize_str
    marks = {c: value for c in EVERY if (value := unicodedata2.combining(c))}
    return {c: value for c, value in marks.items() if nfd(f"\u0345{c}\u0334")[0] != "\u0345"}


def graphemes() -> dict[str, int]:
    """Grapheme classes. `tokenizers` does not expose them, so the tests compare their effects."""
    return {
        character: value
        for value, name in enumerate(GRAPHEME_CLASSES, 1)
        for character in regex.findall(rf"\p{{{name}}}", EVERY)
    }


def decompositions(normalizer: normalizers.Normalizer) -> dict[str, str]:
    """Full decompositions, without Hangul's."""
    return {old: new for old, new in changes(normalizer).items() if ord(old) not in HANGUL}


def compositions(composites: Iterable[str], nfc: Callable[[str], str]) -> Table:
    """Flat rows of first, second and composite."""
    rows = [
        [*(int(part, 16) for part in unicodedata2.decomposition(c).split()), ord(c)]
        for c in composites
        if nfc(c) == c
    ]
    return list(chain.from_iterable(sorted(rows)))


def case_partners() -> dict[str, str]:
    """For each character, all that match it when Oniguruma ignores case."""
    cased = matching(r"\p{Changes_When_Casemapped}")
    partners = {c: matching(f"(?i:{c})", cased) for c in cased if len(c.casefold()) == 1}
    return {c: others for c, others in partners.items() if len(others) > 1}


def main() -> None:
    """Write the file, one table a line. A string in place of a table names an equal one."""
    tables: dict[str, object] = {}
    names: dict[tuple[int, ...], str] = {}
    for name, members in (component_ranges() | regex_ranges()).items():
        table = as_ranges(members)
        first_name = names.setdefault(tuple(table), name)
        tables[name] = table if first_name == name else first_name
    canonical = decompositions(normalizers.NFD())
    tables |= {
        "combining_class": as_classes(combining_classes()),
        "script": as_classes(scripts()),
        "grapheme": as_classes(graphemes()),
        "lowercase": as_mapping(changes(normalizers.Lowercase())),
        "canonical": as_mapping(canonical),
        "compatibility": as_mapping(decompositions(normalizers.NFKD())),
        "compositions": compositions(canonical, normalizers.NFC().normalize_str),
        "case_partners": as_mapping(case_partners()),
        "long_folds": as_mapping({c: c.casefold() for c in EVERY if len(c.casefold()) > 1}),
    }
    lines = (f'"{name}":{json.dumps(t, separators=(",", ":"))}' for name, t in tables.items())
    TARGET.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="ascii")


if __name__ == "__main__":
    main()

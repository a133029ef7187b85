"""Random regexes and sequences of pre-tokenizers.

They use so few different characters that they often match the random texts.
"""

import json
from functools import cache

from support import DATA

from piecemill.spec import patterns
from piecemill.spec.component import BYTE_ALPHABET

PUBLISHED = json.loads((DATA / "splits.json").read_bytes())
BEHAVIORS = ["Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"]
# ByteLevel maps some bytes of "ü", "в" and "从" to ¼, ² and ¹, which a later regex sees as numbers.
ATOMS = [
    *"aaabbbAst    \n\n\r\t1112.,'!(|/",
    *"éüв从中あ가ſǅ²٣\u0301\u00a0\u3000。、😀𝟘",
    *("'ll", "'S", "  ", "\r\n", "1234", "ab", "<|endoftext|>", "<sentinel:12>", "IMGIMGABZ"),
]
_LONG_ATOMS = [" " * 70, "a" * 70, "1" * 70, "中" * 30, " \n" * 20]
_CLASSES = [
    *"aab 1'中éĠÃ¼.",
    *(r"\s", r"\S", r"\d", r"\w", r"\W", r"\n", r"\R", "[ab]", "[^a]", r"[^\s\d]", r"[\r\n]"),
    *(r"\p{L}", r"\p{Lu}", r"\p{N}", r"\P{L}", r"\p{Han}"),
]
_ANCHORS = ["^", "$", r"\A", r"\z", r"\Z", r"\b", r"\B", "(?<=a)", r"(?<!\s)", r"(?<=ab|\d)"]
_GROUPS = ["(?:", "(?:", "(?:", "(?i:", "(?>", "(?=", "(?!"]
_REPEATS = [*"?*++", "??", "*?", "+?", "?+", "*+", "++", "{2}", "{1,3}", "{2,}", "{1,3}?"]


def text(rng, most=40):
    atoms = rng.sample(ATOMS + _LONG_ATOMS, rng.choice((3, 6, 20))) if rng.random() < 0.6 else ATOMS
    return "".join(rng.choices(atoms, k=rng.randrange(most)))


def regex(rng):
    """A random regex that our parser accepts, so it never repeats a part that can be empty."""

    def options(depth):
        made = [terms(depth) for _ in range(rng.choice([1, 1, 2, 3]))]
        return "|".join(source for source, _ in made), any(empty for _, empty in made)

    def terms(depth):
        made = [term(depth) for _ in range(rng.choice([1, 1, 2, 2, 3]))]
        return "".join(source for source, _ in made), all(empty for _, empty in made)

    def term(depth):
        kind, source, empty = rng.random(), rng.choice(_CLASSES), False
        if kind < 0.08:
            return rng.choice(_ANCHORS), True
        if kind < 0.3 and depth < 2:
            opening, (body, empty) = rng.choice(_GROUPS), options(depth + 1)
            if opening == "(?i:":
                body, empty = rng.choice(["a", "'s|'ll", "[ab]"]), False
            source, empty = f"{opening}{body})", empty or opening in ("(?=", "(?!")
        if empty or rng.random() < 0.5:
            return source, empty
        repeat = rng.choice(_REPEATS)
        return source + repeat, repeat[0] in "?*"

    return options(0)[0]


def split(pattern, behavior="Isolated", invert=False):
    return {"type": "Split", "pattern": pattern, "behavior": behavior, "invert": invert}


def byte_level(use_regex=False, prefix=False):
    flags = {"add_prefix_space": prefix, "trim_offsets": False, "use_regex": use_regex}
    return {"type": "ByteLevel"} | flags


def step(rng):
    behavior, invert = rng.choice(BEHAVIORS), rng.random() < 0.3
    if rng.random() < 0.6:
        return split({"Regex": regex(rng)}, behavior, invert)
    known = rng.choice([patterns.LLAMA3, patterns.O200K, *patterns.DEEPSEEK3])
    return rng.choice(
        [
            split({"String": rng.choice([" ", "ab", "aa", "中", "Ġ", "\r\n"])}, behavior, invert),
            split({"Regex": known}, behavior, invert),
            {"type": "Punctuation", "behavior": behavior},
            {"type": "Digits", "individual_digits": invert},
            {"type": rng.choice(["Whitespace", "WhitespaceSplit", "BertPreTokenizer"])},
            {"type": "CharDelimiterSplit", "delimiter": rng.choice(" a中")},
            {"type": "FixedLength", "length": rng.randint(1, 4)},
        ]
    )


def chain(rng):
    steps = [step(rng) for _ in range(rng.choice([1, 1, 2, 2, 3, 4]))]
    for _ in range(rng.choice([0, 0, 0, 1, 1, 1, 1, 1, 1, 2])):
        byte_step = byte_level(use_regex=rng.random() < 0.3, prefix=rng.random() < 0.1)
        steps.insert(rng.randint(0, len(steps)), byte_step)
    return steps


@cache
def _byte_model():
    """A byte-level BPE in which each atom is a token, so a split inside one changes the ids."""
    tokens, merges = list(BYTE_ALPHABET), []
    for atom in ATOMS:
        token = "".join(BYTE_ALPHABET[byte] for byte in atom.encode())
        for end in range(2, len(token) + 1):
            if token[:end] not in tokens:
                tokens.append(token[:end])
                merges.append([token[: end - 1], token[end - 1]])
    return {"type": "BPE", "vocab": {t: id for id, t in enumerate(tokens)}, "merges": merges}


def document(steps):
    """A tokenizer.json whose offsets and word numbers show every cut."""
    words = {"type": "WordLevel", "vocab": {"?": 0, "a": 1, " ": 2}, "unk_token": "?"}
    return {
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps},
        "model": _byte_model() if any(s["type"] == "ByteLevel" for s in steps) else words,
    }

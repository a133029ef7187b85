"""Small random tokenizers that between them use every component of `tokenizer.json`."""

import json
from functools import cache

from support import model_path

from piecemill.spec import patterns
from piecemill.spec.component import BYTE_ALPHABET

ATOMS = [
    *"aabbcdeAB    \n\t\r.,'!-1234▁#éÉßİжЖ中文あ가ﬁ½²\u0301\u0323\u0302\u200d\u00a0\x01\x85😀",
    *("<s>", "</s>", "<unk>", "ab", "'s", "  ", "\r\n", "\u1100\u1161", "<0x41>"),
]
BEHAVIORS = ["Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"]
EMPTY_REGEXES = ["a*", "^", r"\b", "$"]
REGEXES = [r"\s+", " {2,}", r"\d{1,2}", "a*", "^", "[ab]+|c", r"\p{L}+", r"\b", "(?i)a.", "$"]


def text(rng, most=24):
    return "".join(rng.choices(ATOMS, k=rng.randrange(most)))


@cache
def charsmap():
    return json.loads(model_path("t5").read_bytes())["normalizer"]["precompiled_charsmap"]


def _flags(rng, *names):
    return {name: rng.random() < 0.5 for name in names}


def _pattern(rng):
    if rng.random() < 0.5:
        return {"String": rng.choice([" ", "ab", "▁", "é", "a"])}
    return {"Regex": rng.choice(REGEXES)}


def _metaspace(rng):
    scheme = rng.choice(["always", "always", "first", "never"])
    return {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme} | _flags(
        rng, "split"
    )


def _byte_level(rng):
    return {"type": "ByteLevel"} | _flags(rng, "add_prefix_space", "trim_offsets", "use_regex")


def _replace(rng):
    return {
        "type": "Replace",
        "pattern": _pattern(rng),
        "content": rng.choice(["", " ", "▁", "xy"]),
    }


def normalizer(rng):
    plain = ["NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents", "Nmt", "ByteLevel"]
    bert = _flags(rng, "clean_text", "handle_chinese_chars", "lowercase")
    return rng.choice(
        [
            *({"type": name} for name in plain),
            {"type": "BertNormalizer", "strip_accents": rng.choice([None, True, False])} | bert,
            {"type": "Precompiled", "precompiled_charsmap": charsmap()},
            {"type": "Strip"} | _flags(rng, "strip_left", "strip_right"),
            {"type": "Prepend", "prepend": rng.choice(["▁", " ", "a"])},
            {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
            _replace(rng),
        ]
    )


def pre_tokenizer(rng):
    plain = ["BertPreTokenizer", "Whitespace", "WhitespaceSplit", "UnicodeScripts"]
    known = {"Regex": rng.choice([patterns.LLAMA3, patterns.O200K, patterns.GPT2])}
    behavior = {"behavior": rng.choice(BEHAVIORS)}
    return rng.choice(
        [
            *({"type": name} for name in plain),
            {"type": "CharDelimiterSplit", "delimiter": rng.choice(" a中")},
            {"type": "Punctuation"} | behavior,
            {"type": "Digits"} | _flags(rng, "individual_digits"),
            {"type": "FixedLength", "length": rng.randint(1, 4)},
            {"type": "Split", "pattern": _pattern(rng)} | behavior | _flags(rng, "invert"),
            {"type": "Split", "pattern": known, "behavior": "Isolated", "invert": False},
            _metaspace(rng),
            _byte_level(rng),
        ]
    )


def decoder(rng):
    ctc = {"type": "CTC", "pad_token": "b", "word_delimiter_token": "▁"}
    return rng.choice(
        [
            {"type": "WordPiece", "prefix": "##"} | _flags(rng, "cleanup"),
            {"type": "BPEDecoder", "suffix": "</w>"},
            ctc | _flags(rng, "cleanup"),
            {"type": "ByteFallback"},
            {"type": "Fuse"},
            {"type": "Strip", "content": " ", "start": rng.randrange(3), "stop": 0},
            _replace(rng),
            _metaspace(rng),
            _byte_level(rng),
        ]
    )


def post_processor(rng):
    ends = {"cls": ["<s>", 1], "sep": ["</s>", 2]}
    roberta = {"type": "RobertaProcessing"} | ends | _flags(rng, "trim_offsets", "add_prefix_space")
    bert = {"type": "BertProcessing"} | ends
    both = {"type": "Sequence", "processors": [_byte_level(rng), bert]}
    return rng.choice([None, _byte_level(rng), roberta, bert, both])


def model(rng, byte_level):
    sample = "".join(text(rng) for _ in range(12)).replace(" ", rng.choice(" ▁▁")) + "ab▁"
    if byte_level:
        sample = "".join(BYTE_ALPHABET[byte] for byte in sample.replace("▁", " ").encode())
    starts = [rng.randrange(len(sample)) for _ in range(150)]
    letters = [c for c in sorted(set(sample)) if rng.random() < 0.93]
    pieces = [sample[start : start + rng.randint(2, 5)] for start in starts]
    fallback = rng.random() < 0.4
    byte_tokens = [f"<0x{byte:02X}>" for byte in range(rng.choice([256, 256, 200]) * fallback)]
    tokens = ["<unk>", "<s>", "</s>", *byte_tokens, *letters]
    kind = rng.choice(["Unigram", "Unigram", "BPE", "BPE", "BPE", "WordPiece", "WordLevel"])
    if kind == "BPE":
        return _bpe(rng, tokens, sample) | {"byte_fallback": fallback}
    tokens += pieces + ["##" + piece for piece in letters + pieces] * (kind == "WordPiece")
    tokens = list(dict.fromkeys(tokens))
    if kind == "Unigram":
        vocab = [[token, -rng.choice([1, 2, 3, rng.random() * 9])] for token in tokens]
        return {"type": kind, "unk_id": 0, "vocab": vocab, "byte_fallback": fallback}
    return {
        "type": kind,
        "unk_token": "<unk>",
        "vocab": {token: id for id, token in enumerate(tokens)},
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": rng.choice([6, 100]),
    }


def _bpe(rng, tokens, sample):
    prefix, suffix = rng.choice([("", "")] * 4 + [("##", ""), ("", "</w>")])
    letters = [token for token in tokens if len(token) == 1]
    tokens += [prefix + c + suffix for c in letters if prefix or suffix]
    symbols, merges = [prefix + c if rng.random() < 0.8 else c + suffix for c in sample], []
    for _ in range(200):
        if len(symbols) < 2:
            break
        at = rng.randrange(len(symbols) - 1)
        left, right = symbols[at : at + 2]
        if (
            left in tokens
            and right in tokens
            and right.startswith(prefix)
            and len(left + right) < 12
        ):
            merges.append([left, right])
            tokens.append(left + right[len(prefix) :])
            if rng.random() < 0.6:
                symbols[at : at + 2] = tokens[-1:]
    if rng.random() < 0.5:
        rng.shuffle(merges)
    return {
        "type": "BPE",
        "vocab": {token: id for id, token in enumerate(dict.fromkeys(tokens))},
        "merges": merges,
        "unk_token": rng.choice(["<unk>", "<unk>", None]),
        "continuing_subword_prefix": prefix or None,
        "end_of_word_suffix": suffix or None,
    } | _flags(rng, "fuse_unk", "ignore_merges")


def document(rng):
    """A random tokenizer.json. Over half end in a pre-tokenizer that has a tuned path."""

    def some(make, counts):
        return [make(rng) for _ in range(rng.choice(counts))]

    normalizers, steps = some(normalizer, [0, 0, 1, 1, 2, 3]), some(pre_tokenizer, [0, 0, 1, 1, 2])
    always = _metaspace(rng) | {"prepend_scheme": "always", "split": True}
    endings = [[], [], [_byte_level(rng)], [_metaspace(rng)], [{"type": "WhitespaceSplit"}, always]]
    steps += rng.choice(endings)
    contents = ["<s>", "</s>", "<unk>", *rng.sample(["ab", "dd e", "1.", "中文", "\n\t", "cb"], 2)]
    added = [
        {"id": 0, "content": content, "special": content.startswith("<") or rng.random() < 0.2}
        | {flag: rng.random() < 0.25 for flag in ("single_word", "lstrip", "rstrip", "normalized")}
        for content in contents[: rng.randrange(6)]
    ]
    decoders = {"type": "Sequence", "decoders": some(decoder, [1, 1, 2, 3])}
    return {
        "version": "1.0",
        "added_tokens": added,
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps},
        "post_processor": post_processor(rng),
        "decoder": decoders if rng.random() < 0.9 else None,
        "model": model(rng, any(step["type"] == "ByteLevel" for step in normalizers + steps)),
    }

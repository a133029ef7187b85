"""llama.cpp's pre-tokenizer names, and how each really cuts text.

That is not always what the model's own tokenizer does. llama.cpp matches on a copy of the text
that keeps only each character's major category, so only ASCII letters have a case, whitespace
belongs to no listed range, and "~" is not a symbol.
"""

from __future__ import annotations

from typing import NamedTuple

from piecemill.spec import patterns
from piecemill.spec.component import Pattern
from piecemill.spec.pre_tokenizers import Behavior, Split


class Rules(NamedTuple):
    """Splits that run in order, and the defaults that come with their name."""

    steps: tuple[str | tuple[str, Behavior], ...]
    ignore_merges: bool = False
    add_bos: bool = False

    def splits(self) -> tuple[Split, ...]:
        """The pre-tokenizers. A bare regex isolates its matches."""
        isolated: Behavior = "Isolated"
        rows = ((step, isolated) if isinstance(step, str) else step for step in self.steps)
        return tuple(Split(Pattern(regex=regex, unicode="15.1"), how) for regex, how in rows)


_ENDINGS = patterns.ASCII_CONTRACTIONS
_GPT2, _DIGIT, _DIGITS, _TRIPLES = patterns.GPT2, r"\p{N}", r"\p{N}{1,3}", "[0-9]{3}"
_LETTERS, _OTHERS = r"?\p{L}+", r" ?[^\s\p{L}\p{N}]+[\r\n]*"
LINES = r"[^\n]+|\n+"
_LLAMA3 = patterns.LLAMA3.replace(patterns.CONTRACTIONS, _ENDINGS)
_QWEN2 = _LLAMA3.replace(_DIGITS, _DIGIT)
_QWEN35 = _QWEN2.replace(_LETTERS, r"?[\p{L}\p{M}]+").replace(r"[^\s\p{L}", r"[^\s\p{L}\p{M}")
_GPT4O = patterns.O200K_ASCII_CASE_NO_MARKS.replace(patterns.CONTRACTIONS, _ENDINGS)
_GPT4O_MARKS = patterns.O200K_ASCII_CASE.replace(patterns.CONTRACTIONS, _ENDINGS)
_TEKKEN_MARKS = _GPT4O_MARKS.replace(f"{_ENDINGS}?", "")
# Without letter case, o200k's two alternatives for a word are the same.
_CASELESS = (
    _LLAMA3.removeprefix(f"{_ENDINGS}|")
    .replace(_LETTERS, rf"?[\p{{L}}\p{{M}}]+{_ENDINGS}?")
    .replace(r"[\r\n]*", r"[\r\n/]*")
)
_BLOOM = r" ?[^(\s|.,!?…。，、।۔،)]+"
_CJK = r"[\x{800}-\x{9FA5}\x{AC00}-\x{D7FF}&&\S]+"
_CASED = (
    r"[\p{Lu}\p{Ll}\p{Lt}&&[^\x{560}-\x{588}\x{10C7}-\x{10FF}\x{1C80}-\x{1C88}\x{2D00}-\x{2D2D}"
    r"\x{A790}-\x{AB68}\x{10570}-\x{105BC}\x{16E40}-\x{1DF2A}]]"
)
_SIGNS = r"[!-/:-~\x{FF01}-\x{FF0F}\x{FF1A}-\x{FF5E}\x{2018}-\x{201F}\x{3001}\x{3002}]"
_HAN = (
    r"[\x{3400}-\x{4DBF}\x{4E00}-\x{9FFF}\x{F900}-\x{FAFF}\x{20000}-\x{2A6DF}\x{2A700}-\x{2EBEF}"
    r"\x{2F800}-\x{2FA1F}]"
)
_KIMI = _LLAMA3.replace(f"{_ENDINGS}|", f"{_HAN}+|").replace(
    _LETTERS, rf"?[\p{{L}}&&[^{_HAN}]]+{_ENDINGS}?"
)
_ASIAN = (
    r"[\x{E40}-\x{EFF}\x{1000}-\x{109F}\x{1100}-\x{11FF}\x{1780}-\x{17FF}\x{2F00}-\x{2FDF}"
    r"\x{3040}-\x{30FF}\x{3400}-\x{4DBF}\x{4E00}-\x{FAFF}\x{FF65}-\x{FF9F}]+"
)
_YOUTU = (
    r"[\x{AC00}-\x{D7A3}\x{3131}-\x{318E}]+|[！…“”‘’—：；，\x{3001}-\x{303F}\x{FE30}-\x{FE4F}]+"
    rf"|[\x{{3105}}-\x{{312F}}]+|{patterns.DEEPSEEK3[1]}"
)
# Matches the leading digits of a number so that a multiple of three remains. It is tried once for
# each number, so the time stays linear.
_HEAD = r"\p{N}{1,3}(?=(?:\p{N}{3})*+(?!\p{N}))"
_FROM_THE_RIGHT = rf"\P{{N}}+(?:{_HEAD})?|\A{_HEAD}|\p{{N}}{{3}}"
_POWERS_OF_SPACES = "".join(rf"\s{{{2**n}}}(?!\S)|" for n in range(9, 1, -1)) + r"\s{1,2}(?!\S)|\s"

_RULES = {
    "default": Rules((r"[\p{P}$+<=>^~|]+", _GPT2, r"\p{N}+", _TRIPLES)),
    "gpt-2 phi-2 jina-es jina-de gigachat jina-v2-es jina-v2-de a.x-4.0 mellum modern-bert "
    "jina-v1-en jina-v2-code roberta-bpe exaone4 mpt olmo jais trillion granite-docling": Rules(
        (_GPT2,)
    ),
    "starcoder refact command-r smollm codeshell exaone minerva-7b mellum2": Rules((_DIGIT, _GPT2)),
    "llama3 llama-v3 llama-bpe falcon3 falcon-h1 midm-2.0 jina-v5-nano lfm2": Rules(
        (_LLAMA3,), ignore_merges=True, add_bos=True
    ),
    "dbrx smaug-bpe chatglm-bpe": Rules((_LLAMA3,)),
    "glm5 glm4": Rules((_LLAMA3,), ignore_merges=True),
    "qwen2 deepseek-r1-qwen kormo f2llmv2 domyn-edge megrez stablelm2 hunyuan solar-open grok-2 "
    "bailingmoe bailingmoe2 llada-moe": Rules((_QWEN2,)),
    "qwen35": Rules((_QWEN35,)),
    "gpt-4o llama4 kanana2 minimax-m2": Rules((_GPT4O,)),
    "talkie": Rules((_GPT4O_MARKS,)),
    "inkling2 granite-embed-multi-97m": Rules((_GPT4O_MARKS,), ignore_merges=True),
    "tekken": Rules(
        (_GPT4O.replace(f"{_ENDINGS}?", "").replace(_DIGITS, _DIGIT),),
        ignore_merges=True,
        add_bos=True,
    ),
    "pixtral": Rules((_TEKKEN_MARKS.replace(_DIGITS, _DIGIT),), ignore_merges=True, add_bos=True),
    "tekken-num3": Rules(
        (_TEKKEN_MARKS.replace(_DIGITS, rf"(?<!\p{{N}}){_HEAD}|\p{{N}}{{3}}"),),
        ignore_merges=True,
        add_bos=True,
    ),
    "deepseek-v3 hunyuan-dense joyai-llm": Rules(patterns.DEEPSEEK3_NO_TILDE),
    "hy_v4": Rules(patterns.DEEPSEEK3),
    "deepseek-llm": Rules(
        (r"[\r\n]", rf"\s?{_CASED}+", rf"\s?{_SIGNS}+", r"(?<!\s)\s+\z", _CJK, r"\p{N}+")
    ),
    "deepseek-coder": Rules((r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", _CJK, _DIGIT)),
    "falcon": Rules((r"[\p{P}$+<=>^~|`]+", _GPT2, _TRIPLES)),
    "poro-chat bloom gpt3-finnish": Rules((_BLOOM,)),
    "viking": Rules((_BLOOM, _DIGIT)),
    "chameleon": Rules(
        (
            "<sentinel:[0-9]+>",
            "IMGIMG[A-I]{1,4}Z",
            r"[\t\n]|    |  ",
            _DIGIT,
            r"[\p{P}!-/:-@\[-`{-~]",
            _GPT2,
        ),
        add_bos=True,
    ),
    "jais-2": Rules((_LLAMA3.replace(r"\s+(?!\S)|\s+", _POWERS_OF_SPACES),)),
    "youtu": Rules((_YOUTU, _CASELESS.replace(_DIGITS, _DIGIT)), ignore_merges=True),
    "tiny_aya cohere2moe": Rules((_FROM_THE_RIGHT, _CASELESS)),
    "afmoe": Rules((_FROM_THE_RIGHT, _ASIAN, patterns.DEEPSEEK3_NO_TILDE[2])),
    "kimi-k2": Rules((_KIMI,)),
    "superbpe": Rules(
        (
            r"\p{N}+",
            ("(?<![0-9])[0-9]{1,2}(?=(?:[0-9]{3})++(?![0-9]))", "MergedWithPrevious"),
            (_TRIPLES, "MergedWithNext"),
        )
    ),
    "seed-coder": Rules((_QWEN2.replace(_OTHERS, r" ?[^\s\p{L}\p{N}]+"),)),
    "exaone-moe": Rules(
        (
            _QWEN2.replace(_LETTERS, r"?\p{L}(?:[\p{L}\p{M}]| \p{L})*+").replace(
                r"[\r\n]*", r"[\r\n/]?"
            ),
        )
    ),
    "ufakzeka": Rules((_QWEN2.removeprefix(f"{_ENDINGS}|"),)),
    "laguna": Rules((LINES, _QWEN2)),
    "minicpm5": Rules((_DIGITS, _LLAMA3), ignore_merges=True),
    "k2-horizon": Rules((_LLAMA3.replace(_LETTERS, r"?[\p{L}\p{M}\x{200C}\x{200D}]+"),)),
    "flint": Rules(
        (
            *patterns.DEEPSEEK3[:2],
            _CASELESS.replace(
                rf"{_DIGITS}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*", r" ?[\p{P}\p{S}]+[\r\n]*"
            ),
        )
    ),
    "spark2_5": Rules(
        (
            *patterns.DEEPSEEK3[:2],
            patterns.DEEPSEEK3[2].replace("[\r\n]*|\\s*[\r\n]+", r"|[\r\n]"),
            _DIGIT,
        )
    ),
    "zonos3": Rules((r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]{2,}[\r\n/]*| +(?!\S)",)),
}
RULES = {name: rules for names, rules in _RULES.items() for name in names.split()}

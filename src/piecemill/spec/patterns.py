"""The pre-tokenizer regexes that many models share, in Oniguruma's syntax."""

CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
# llama.cpp's version. Unlike the case-insensitive one above, it does not match 'ſ (a long s).
ASCII_CONTRACTIONS = "(?:'[sS]|'[tT]|'[rR][eE]|'[vV][eE]|'[mM]|'[lL][lL]|'[dD])"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_PREFIX = r"[^\r\n\p{L}\p{N}]?"
UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"

GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
LLAMA3 = rf"{CONTRACTIONS}|{_PREFIX}\p{{L}}+|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{_SPACES}"
QWEN2 = LLAMA3.replace(r"\p{N}{1,3}", r"\p{N}")
# tiktoken's own cl100k keeps the whitespace at the end of a text in one word.
CL100K = LLAMA3.replace(_SPACES, rf"\s+\z|{_SPACES}")
O200K = (
    rf"{_PREFIX}{UPPER}*{LOWER}+{CONTRACTIONS}?|{_PREFIX}{UPPER}+{LOWER}*{CONTRACTIONS}?"
    rf"|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_SPACES}"
)
TEKKEN = O200K.replace(f"{CONTRACTIONS}?", "").replace(r"\p{N}{1,3}", r"\p{N}")
# llama.cpp's versions of o200k, in which only ASCII letters have a case. The first counts combining
# marks as letters, and the second does not.
O200K_ASCII_CASE = O200K.replace(UPPER, r"[\p{L}\p{M}&&[^a-z]]").replace(
    LOWER, r"[\p{L}\p{M}&&[^A-Z]]"
)
O200K_ASCII_CASE_NO_MARKS = O200K_ASCII_CASE.replace(r"\p{M}", "")
# CLIP's pattern matches no whitespace, so whitespace is dropped.
CLIP = r"'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+"
# DeepSeek V3 applies three Split pre-tokenizers in sequence.
DEEPSEEK3 = (
    r"\p{N}{1,3}",
    "[一-龥\u3040-ゟ゠-ヿ]+",
    "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+"
    "|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*"
    "|\\s*[\r\n]+|\\s+(?!\\S)|\\s+",
)
# llama.cpp does not count "~" as a symbol (`\p{S}`).
DEEPSEEK3_NO_TILDE = tuple(regex.replace(r"\p{S}", r"[\p{S}&&[^~]]") for regex in DEEPSEEK3)

NAMED = {
    "gpt2": GPT2,
    "r50k": GPT2,
    "p50k": GPT2,
    "cl100k": CL100K,
    "o200k": O200K,
    "llama3": LLAMA3,
    "qwen2": QWEN2,
}

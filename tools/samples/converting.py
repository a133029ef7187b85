"""Converts rank files and SentencePiece models for `tokenizers`, with only a few special tokens.

The results equal those of transformers, which is not used because it supports fewer Pythons.
"""

from pathlib import Path

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from samples.files import read_ranks, spelled

_SHORT_FORM = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_SIGNS = r" ?[^\s\p{L}\p{N}]+"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
# A rank file holds neither its split pattern nor its special tokens.
PATTERNS = {
    "llama3": rf"{_SHORT_FORM}|{_LEAD}\p{{L}}+|\p{{N}}{{1,3}}|{_SIGNS}[\r\n]*|{_SPACES}",
    "llama4": (
        rf"{_LEAD}{_UPPER}*{_LOWER}+{_SHORT_FORM}?|{_LEAD}{_UPPER}+{_LOWER}*{_SHORT_FORM}?"
        rf"|\p{{N}}{{1,3}}|{_SIGNS}[\r\n/]*|{_SPACES}"
    ),
    "qwen": rf"{_SHORT_FORM}|{_LEAD}\p{{L}}+|\p{{N}}|{_SIGNS}[\r\n]*|{_SPACES}",
}


def convert(name: str, original: Path) -> Tokenizer:
    if name == "mistral":
        return _from_sentencepiece(original)
    tok = _from_ranks(original, PATTERNS[name])
    if name == "qwen":
        tok.normalizer = normalizers.NFC()
        tok.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    else:
        tok.add_special_tokens(["<|begin_of_text|>", "<|end_of_text|>"])
        with_bos = _starting_with("<|begin_of_text|>", tok)
        tok.post_processor = processors.Sequence([tok.post_processor, with_bos])
    return tok


def _from_ranks(path: Path, pattern: str) -> Tokenizer:
    vocab = {spelled(token): rank for token, rank in read_ranks(path).items()}
    merges = sorted(_merges(vocab), key=lambda pair: (vocab["".join(pair)], vocab[pair[0]]))
    tok = Tokenizer(models.BPE(vocab, merges, ignore_merges=True))
    tok.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(pattern), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tok.post_processor = processors.ByteLevel(trim_offsets=False)
    tok.decoder = decoders.ByteLevel()
    return tok


def _from_sentencepiece(path: Path) -> Tokenizer:
    from sentencepiece import SentencePieceProcessor

    pieces = SentencePieceProcessor(model_file=str(path))
    vocab = {pieces.id_to_piece(id): id for id in range(pieces.vocab_size())}
    tok = Tokenizer(models.BPE(vocab, _merges(vocab), fuse_unk=True, byte_fallback=True))
    tok.add_special_tokens(["<unk>", "<s>", "</s>"])
    tok.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    tok.post_processor = _starting_with("<s>", tok)
    spaces, first_space = decoders.Replace("▁", " "), decoders.Strip(" ", left=1)
    tok.decoder = decoders.Sequence([spaces, decoders.ByteFallback(), decoders.Fuse(), first_space])
    return tok


def _merges(vocab: dict[str, int]) -> list[tuple[str, str]]:
    """Neither format lists merges: any two tokens merge if together they form a third."""
    halves = ((token[:cut], token[cut:]) for token in vocab for cut in range(1, len(token)))
    return [(left, right) for left, right in halves if left in vocab and right in vocab]


def _starting_with(bos: str, tok: Tokenizer) -> processors.TemplateProcessing:
    return processors.TemplateProcessing(
        single=f"{bos} $A",
        pair=f"{bos} $A {bos}:1 $B:1",
        special_tokens=[(bos, tok.token_to_id(bos))],
    )

"""The tokens that llama.cpp matches before tokenizing, and the ids that it uses for roles."""

from __future__ import annotations

from piecemill.formats.gguf.metadata import Metadata
from piecemill.formats.sentencepiece import Pieces, Type
from piecemill.spec import AddedToken

# These end a turn, and are control tokens whatever type the file gives them.
_ENDINGS = """
    <|eot_id|> <|eot|> <|im_end|> <|end|> <|return|> <|call|> <|flush|> <|calls|> <end_of_turn>
    <|endoftext|> </s> <|eom_id|> <EOT> _<EOT> [EOT] [EOS] <|end_of_text|> <end_of_utterance>
    <eos> <turn|> <|tool_response> <｜end▁of▁sentence｜>
"""
# For each fill-in-the-middle role that the metadata does not name, the first of these tokens in the
# vocabulary becomes a control token.
_JOBS = {
    "fim_pre prefix": "<|fim_prefix|> <fim-prefix> <fim_prefix> <｜fim▁begin｜> <PRE> ▁<PRE> "
    "<|code_prefix|> <|prefix|>",
    "fim_suf suffix": "<|fim_suffix|> <fim-suffix> <fim_suffix> <｜fim▁hole｜> <SUF> ▁<SUF> "
    "<|code_suffix|> <|suffix|>",
    "fim_mid middle": "<|fim_middle|> <fim-middle> <fim_middle> <｜fim▁end｜> <MID> ▁<MID> "
    "<|code_middle|> <|middle|>",
    "fim_pad": "<|fim_pad|> <fim-pad> <fim_pad> <PAD> [PAD]",
    "fim_rep": "<|fim_repo|> <|repo_name|> <fim-repo> <REPO> <reponame>",
    "fim_sep": "<|file_sep|>",
}
# These are matched in text even when special tokens are not parsed.
_VISIBLE = "<|channel|> <|message|> <|start|> <|constrain|>"


def role_id(metadata: Metadata, role: str, size: int, default: int | None = None) -> int | None:
    """The id that the file gives a role, else the default, if it is in the vocabulary."""
    stated = metadata.get(f"{role}_token_id", -1)
    return next((id for id in (stated, default) if id is not None and 0 <= id < size), None)


def added_tokens(metadata: Metadata, pieces: Pieces) -> tuple[AddedToken, ...]:
    """The added tokens. Control and unknown tokens are special, and user-defined tokens are not."""
    controls, users = pieces.of_type(Type.CONTROL, Type.UNKNOWN), pieces.of_type(Type.USER_DEFINED)
    ids = pieces.vocab.find(" ".join([_ENDINGS, *_JOBS.values(), _VISIBLE]).split())
    forced, visible = _ENDINGS.split(), _VISIBLE.split()
    for keys, names in _JOBS.items():
        if all(role_id(metadata, key, len(pieces.vocab)) is None for key in keys.split()):
            forced += [name for name in names.split() if name in ids][:1]
    if ids.keys() & {"<|call|>", "<|calls|>"} and ids.keys() & {"<|return|>", "<|flush|>"}:
        visible.append("<|end|>")
    controls |= {name: ids[name] for name in forced if name in ids}
    for name in ids.keys() & visible:
        users[name] = controls.pop(name, ids[name])
    if "<|tool_response>" in ids:
        controls.pop("</s>", None)
        users.pop("</s>", None)
    left, right = _stripping(metadata, {*controls, *users})
    return tuple(
        AddedToken(id, text, lstrip=text in left, rstrip=text in right, special=text in controls)
        for text, id in sorted((controls | users).items(), key=lambda row: row[1])
    )


def _stripping(metadata: Metadata, tokens: set[str]) -> tuple[set[str], set[str]]:
    """The tokens that get `lstrip`, and the tokens that get `rstrip`."""
    name = metadata.get("name", "", "general").lower()
    family = metadata.get("pre", "") + " " + metadata.get("architecture", "", "general")
    masked = ("jina-v2-de", "jina-v2-es", "jina-v2-code", "nomic-bert-moe", "jina-bert-v3")
    if any(part in family for part in masked):
        return {"<mask>"}, set()
    if "phi-3" in name or "phi3" in name:
        return set(), tokens - {"<unk>", "<s>", "<|endoftext|>"}
    return {"[MASK]"} if "modern-bert" in name else set(), set()

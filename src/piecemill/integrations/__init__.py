"""Hooks that make another library's own objects run on piecemill.

`dispatch` has `piecemill.accelerate`. `tokenizers` follows a live `tokenizers.Tokenizer`, and
`transformers`, `embeddings` and `vllm` build on that. Replacements that patch nothing are in
`piecemill.compat`.
"""

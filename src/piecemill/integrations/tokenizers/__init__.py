"""Keeps piecemill's tables equal to a live `tokenizers.Tokenizer`. Start at `mirror`."""

"""Runs the calls of a `transformers` tokenizer on piecemill. Start at `accelerator`."""

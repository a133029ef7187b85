"""piecemill: a fast, exact tokenizer."""

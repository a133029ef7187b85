"""Speeds up the tokenizers inside sentence-transformers and fastembed models."""

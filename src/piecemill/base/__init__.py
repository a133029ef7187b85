"""Utilities that every other layer uses. Nothing here depends on tokenizers."""

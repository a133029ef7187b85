"""Cutting, chunking, windowing and generating text to an exact number of tokens."""

"""The pure-Python engine, which has a plain version of every algorithm in the C++ core.

It is meant to be read, and the tests compare the core against it.

Start at `encoder.py`. Each algorithm's file opens with a worked example that runs as a doctest. It
then lists the quirks that it copies from `tokenizers`, SentencePiece or llama.cpp to get their ids.
"""

"""The pure-Python engine: each algorithm written plainly, to be read and to check the core against.

Start at `encoder.py`. Each algorithm opens with a worked example, which runs as a doctest, and
then names the quirks that it copies from the formats' home libraries.
"""

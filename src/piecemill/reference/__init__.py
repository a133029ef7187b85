"""The pure-Python engine: each algorithm written plainly, to be read and to check the core against.

Start at `encoder.py`.
"""

"""The interface between calls and engines, and the rules for laying out rows.

A row is one text or one pair, truncated to a budget and surrounded by the post-processor's special
tokens.
"""

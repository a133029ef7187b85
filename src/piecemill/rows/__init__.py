"""A row is one text or pair, cut to a budget and put in a template.

This has what a call asks of an engine and gets back, and the rules for laying rows out.
"""

"""Showing tokens to people: in a terminal, on a page and in a notebook."""

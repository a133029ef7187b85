"""Tells the control tokens that a template wrote from the same spellings in the messages."""

"""Saving a tokenizer so that every program that reads the folder gets the same ids."""

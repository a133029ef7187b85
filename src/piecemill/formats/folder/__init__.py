"""Loads a model's folder: its vocabulary, plus what transformers adds from the other files.

`config_files` reads the configuration, and `class_table` says what its tokenizer class does.
`refusals` rejects classes whose rules are Python code, and `lookup` finds the vocabulary. Then
`overrides` applies the configuration to a `tokenizer.json`, or `families` builds the whole pipeline
if there is none.
"""

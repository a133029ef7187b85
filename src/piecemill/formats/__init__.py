"""Readers that turn each file format into a `Spec`, and the code that saves one.

`sources` picks the reader for a path, and `objects` reads other libraries' tokenizers. Each format
has a package of its own. `folder` adds what a model's other files say, and `saving` writes a
`tokenizer.json`, alone or into a model's folder.
"""

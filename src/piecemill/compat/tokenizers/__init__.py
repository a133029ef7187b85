"""Drop-in replacements for the `Tokenizer`, `Encoding` and `AddedToken` of `tokenizers`.

`recipe` applies a call's settings, `lazy_rows` holds the results, and `encoding` shows one row.
The integrations return the same `Encoding` objects.
"""

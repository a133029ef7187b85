"""One reader for each file format, all producing a `Spec`, and the `tokenizer.json` writer."""

"""The sweep over the tokenizer classes and model types of transformers."""

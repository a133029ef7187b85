"""Loading a model's folder: its vocabulary, plus what transformers adds from the other files."""

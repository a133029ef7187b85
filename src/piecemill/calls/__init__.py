"""The layer between `Tokenizer`'s methods and an engine, which validates options and inputs."""

"""Finding the files of a model: in a local folder, in the Hub's cache, or by downloading them."""

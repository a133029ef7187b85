"""Token budgets: truncating, chunking, windowing and generating text to a number of tokens."""

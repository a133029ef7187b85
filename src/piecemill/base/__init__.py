"""What everything else stands on. Nothing here knows what a tokenizer is."""

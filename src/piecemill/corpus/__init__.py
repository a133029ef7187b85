"""Files of documents to training data."""

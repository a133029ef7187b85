"""Reading and writing `tokenizer.json`, and the parts that other formats share with it."""

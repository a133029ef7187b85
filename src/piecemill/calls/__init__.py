"""What happens between a public call and an engine: options, texts, decoding and sampling."""

"""Tokenize the rows that survive, as their shards are written. See docs/tokens.md."""

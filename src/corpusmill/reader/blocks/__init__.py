"""Blocks of tokens: which rows go into which block, and how a block becomes arrays."""

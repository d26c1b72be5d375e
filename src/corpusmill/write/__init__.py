"""From curated parts to a version: shards, tokens, the manifest and its guards."""

"""Edit and filter rows, before they are deduplicated. docs/curation.md is the guide."""

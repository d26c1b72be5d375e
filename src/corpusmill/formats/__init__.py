"""File formats: how each is cut into pieces and parsed. `corpusmill.layouts` has the table."""

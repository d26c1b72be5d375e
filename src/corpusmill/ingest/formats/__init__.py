"""File formats: how each is cut into pieces and parsed. `ingest.layouts` has the table."""

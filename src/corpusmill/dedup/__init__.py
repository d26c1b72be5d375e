"""Find the rows that repeat an earlier row, or a row of dev or test. See docs/deduplication.md."""

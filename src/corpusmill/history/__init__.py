"""Look at a corpus's versions, and keep its store tidy. See docs/history.md."""

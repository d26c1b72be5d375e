"""One schema for a corpus: count what the rows hold, choose the types, make the rows fit."""

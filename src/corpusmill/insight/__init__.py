"""See what became of the rows of a version: `why`, `sql` and `report`."""

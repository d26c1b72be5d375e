"""Parse each part, keep its good rows and set the others aside. See docs/validation.md."""

"""From a recipe's sources to plain bytes on the local disk."""

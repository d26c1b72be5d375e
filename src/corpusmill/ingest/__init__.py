"""From a recipe's sources to parts: list, download, unpack, cut and parse."""

"""The models behind `[[column]]`: finding their files, and running them."""

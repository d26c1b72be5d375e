"""The TOML file that describes a corpus: its model, its loading and its error messages."""

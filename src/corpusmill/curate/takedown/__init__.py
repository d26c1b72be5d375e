"""Take down listed rows and their copies, and keep them down. docs/takedowns.md is the guide.

`names` finds the listed rows. Their `content` goes into the `record`, which each version stores
and hands on to the next. `copies` matches all other rows with its `index`, so it makes no
difference whether a listed row is still in the sources.
"""

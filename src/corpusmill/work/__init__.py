"""Where a build keeps what is not published: scratch files, the part store and the build cache."""

"""What every stage uses, and none owns: Arrow helpers, types, splits, settings and kernels."""

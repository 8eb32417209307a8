"""`./inv bench`: each figure beside its baseline or floor, measured in the same run."""

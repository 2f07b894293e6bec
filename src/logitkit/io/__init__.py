"""Read files, folders and frames as tables."""

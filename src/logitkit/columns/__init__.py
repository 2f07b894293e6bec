"""The types of columns: from stored values to numbers and categories."""

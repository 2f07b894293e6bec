"""A recipe of terms as data, and its replay on rows: shared by fitting and prediction."""

"""Rows for a fit: tables, blocks and the sources that sum over them."""

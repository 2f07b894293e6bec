"""Rows in parts: one in memory, or many on a disk or on the workers of a cluster."""

from logitkit.parts.base import Parts

__all__ = ["Parts"]

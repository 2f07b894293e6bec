"""Where partitions of rows are kept: in memory, on a disk, or on the workers of a cluster."""

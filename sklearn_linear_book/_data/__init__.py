"""Rows in blocks: the only layer that tells dense from sparse from distributed."""

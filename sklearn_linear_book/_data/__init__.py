"""X as a `Matrix`, and rows in blocks. This layer hides how they are stored."""

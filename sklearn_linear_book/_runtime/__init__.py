"""Threads, size limits, switches, warnings, and private scikit-learn names."""

"""The problems: losses, objectives, moments and certificates."""

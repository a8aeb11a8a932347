"""A model's mathematics: its loss, its penalty, and the objective that they make."""

"""The inner solvers: each is a way to the step that `newton.py` takes."""

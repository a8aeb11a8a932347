"""Between the Newton solver and its estimators: parameters in, attributes out."""

"""What the estimators share: input checks, labels, fitting and prediction."""

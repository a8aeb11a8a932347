"""The parts of `RescaledClassifier`: sampling, and the shares a model saw."""

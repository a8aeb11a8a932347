"""The parts of `RescaledClassifier`: sampling, and the class shares."""

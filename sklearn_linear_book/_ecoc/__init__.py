"""The parts of `ECOCClassifier`: its learners, its decodings, codes from data."""

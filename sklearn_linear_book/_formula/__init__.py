"""The parts of `FormulaTransformer`: from text to trees, and from trees to columns."""

"""The parts of the ShapeSimilarity module."""

"""The parts of the FeatureManifold module."""

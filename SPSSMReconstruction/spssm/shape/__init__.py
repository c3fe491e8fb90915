"""Surfaces, shape models and partitions."""

"""Cameras, radiographs, studies, calibration and projectors."""

"""Cameras from what images show: bead phantoms, grids, markers and scale balls."""

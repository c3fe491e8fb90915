"""Editing a partition: the brush, cuts, fills, checks, undo and the preview."""

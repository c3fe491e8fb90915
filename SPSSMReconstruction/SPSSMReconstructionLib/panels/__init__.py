"""The Qt side: one panel per step."""

"""The Qt side of the editor. Each panel drives its own widgets of the .ui file."""

"""What each radiograph shows, prepared once, and how a contour is compared with it."""

"""From a rough fit to a better one: evidence becomes pulls on vertices, and pulls become steps."""

"""The shapes that a fit may take, as functions of its parameters."""

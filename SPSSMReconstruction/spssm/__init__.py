"""A patient's 3D femur or tibia from calibrated X-rays."""

__version__ = "0.1.0"

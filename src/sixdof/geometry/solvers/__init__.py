"""Poses from point correspondences. `registration.py` is the way in."""

"""Pose errors and benchmark scores."""

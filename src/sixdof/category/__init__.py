"""Pose and size of unseen instances of known categories."""

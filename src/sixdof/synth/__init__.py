"""Synthetic data sets of a user's meshes."""

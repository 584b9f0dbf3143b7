"""Poses of known meshes in depth images."""

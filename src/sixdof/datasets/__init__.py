"""Derived ground truth, and generated parts and scenes."""

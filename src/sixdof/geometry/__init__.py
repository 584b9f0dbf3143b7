"""Poses, cameras, meshes and symmetries. Millimetres, float64 and OpenCV camera axes."""

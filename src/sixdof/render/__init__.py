"""The one rasteriser."""

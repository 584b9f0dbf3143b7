"""Running per-image work on a Dask cluster."""

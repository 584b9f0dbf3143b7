"""Files in and out: BOP data sets and results, meshes, images and cameras."""

"""Finding and checking the rotational symmetries of a mesh."""

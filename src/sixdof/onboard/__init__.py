"""Poses without a CAD model: from reference views, from one example, or from nothing."""

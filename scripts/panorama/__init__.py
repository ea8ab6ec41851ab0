"""Draws the panorama. Every figure comes from `panoheap report --json`."""

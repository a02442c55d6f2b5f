"""Blocks of nearby places, so that a split can hold out whole regions."""

import numpy as np

from outsample.stats.kmeans import kmeans


def regions(coordinates: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Each row's block, from 0, given its latitude and longitude in degrees.

    Blocks are clusters on the globe, so their borders fall between towns and not through them, and the date line is
    no border. They differ in size. Rows of one place share a block, and there are no more blocks than places.
    """
    latitude, longitude = np.radians(coordinates[:, 0]), np.radians(coordinates[:, 1] % 360)
    points = np.column_stack(
        [np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)]
    )
    # k-means works in float32, which could not tell the corners of one field apart on a sphere of radius 1.
    points -= points.mean(axis=0)
    points /= np.abs(points).max() or 1.0
    blocks = kmeans(points.astype(np.float32), min(count, len(points)), seed)
    return np.unique(blocks, return_inverse=True)[1]

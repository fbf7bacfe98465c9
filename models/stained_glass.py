"""Draws the picture that the bundled style `glass` imitates: python3 stained_glass.py OUT.png"""

import sys

import numpy as np
from PIL import Image

SIDE = 512
PANES = 1200
LEAD = 2.5  # The width of the lines between panes, in pixels.
COLOURS = [(200, 30, 40), (240, 130, 20), (250, 205, 60), (50, 150, 70), (25, 90, 190), (110, 190, 230)]
COLOURS += [(245, 235, 215), (235, 175, 135), (40, 40, 90)]


def main() -> None:
    random = np.random.default_rng(0)
    seeds = random.uniform(0, SIDE, (PANES, 2))
    # Panes form patches of one hue, as they do in a picture.
    patches = random.uniform(0, SIDE, (4 * len(COLOURS), 2))
    hues = np.linalg.norm(seeds[:, None] - patches, axis=2).argmin(1) % len(COLOURS)
    tints = np.array(COLOURS)[hues] * random.uniform(0.8, 1.2, (PANES, 1)) + random.normal(0, 10, (PANES, 3))

    picture = np.empty((SIDE, SIDE, 3))
    for y in range(SIDE):
        distances = np.hypot(np.arange(SIDE)[:, None] - seeds[:, 0], y - seeds[:, 1])
        own, other = np.argsort(distances, 1)[:, :2].T
        nearest, second = np.sort(distances, 1)[:, :2].T
        to_border = (second**2 - nearest**2) / (2 * np.linalg.norm(seeds[own] - seeds[other], axis=1))
        is_glass = (to_border - LEAD / 2 + 0.5).clip(0, 1)
        picture[y] = 15 + (tints[own] - 15) * is_glass[:, None]
    Image.fromarray(picture.clip(0, 255).astype(np.uint8)).save(sys.argv[1])


if __name__ == "__main__":
    main()

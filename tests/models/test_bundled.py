"""The bundled models do what models/README.md says of them."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

PHOTOS = ["astronaut.png", "camera.png", "cat.png", "coffee.png", "dark.png", "portrait.png", "rocket.jpg"]


def pixels(file):
    return np.asarray(Image.open(file).convert("RGB"), float)


def psnr(picture, truth):
    return 10 * np.log10(255**2 / np.mean((np.asarray(picture, float) - np.asarray(truth, float)) ** 2))


@pytest.mark.parametrize(("ending", "least_gain"), [("png", 2.0), ("jpg", 0.8)])
def test_upscale2x_beats_lanczos(impasto, corpus, tmp_path, ending, least_gain):
    small, large = tmp_path / f"small.{ending}", tmp_path / "large.png"
    gains = []
    for name in PHOTOS:
        photo = Image.open(corpus / "images" / name).convert("RGB")
        photo = photo.crop((0, 0, photo.width // 2 * 2, photo.height // 2 * 2))
        photo.resize((photo.width // 2, photo.height // 2), Image.Resampling.BICUBIC).save(small, quality=60)
        impasto("run", "upscale2x", small, large)
        lanczos = Image.open(small).resize(photo.size, Image.Resampling.LANCZOS)
        gains.append(psnr(pixels(large), photo) - psnr(lanczos, photo))
    assert min(gains) > 0 and np.mean(gains) > least_gain, gains


def test_the_styles_keep_the_photo_readable_and_blend(impasto, corpus, tmp_path):
    photo = corpus / "images/astronaut.png"

    def styled(*arguments):
        impasto("run", arguments[0], photo, tmp_path / "out.png", *arguments[1:])
        return pixels(tmp_path / "out.png")

    def layout(picture):
        return picture.reshape(32, 16, 32, 16, 3).mean((1, 3, 4)).ravel()

    glass, woodcut, between = (
        styled("glass"),
        styled("woodcut"),
        styled("glass", "--blend", "woodcut", "--mix", 0.5),
    )
    for result in glass, woodcut, between:
        assert psnr(result, pixels(photo)) < 20
        assert np.corrcoef(layout(result), layout(pixels(photo)))[0, 1] > 0.85
    assert min(psnr(between, glass), psnr(between, woodcut)) > psnr(glass, woodcut)


@pytest.mark.parametrize("name", ["paint", "flowers"])
def test_a_generator_leaves_no_grid(impasto, tmp_path, name):
    sketch = Image.new("RGB", (256, 256), "white")
    ImageDraw.Draw(sketch).ellipse((61, 50, 190, 201), outline="black", width=2)
    sketch.save(tmp_path / "in.png")
    impasto("run", name, tmp_path / "in.png", tmp_path / "out.png")
    # A grid is a difference between the mean colours at the 16 places in a block of 4x4 pixels.
    places = pixels(tmp_path / "out.png")[16:-16, 16:-16].reshape(56, 4, 56, 4, 3).mean((0, 2))
    assert places.std((0, 1)).max() < 1  # Generators with transposed convolutions give about 2.


@pytest.mark.parametrize("name", ["paint", "flowers"])
def test_a_generator_is_steady_in_a_video(impasto, tmp_path, name):
    random = np.random.default_rng(0)
    still = np.kron(random.uniform(90, 150, (16, 16)), np.ones((16, 16)))
    frames = np.rint(still + random.normal(0, 0.7, (5, 256, 256))).astype(np.uint8)
    for number, frame in enumerate(frames, 1):
        Image.fromarray(frame).save(tmp_path / f"in{number}.png")

    def change(*options):
        impasto("run", name, tmp_path / "in%d.png", tmp_path / "out%d.png", "--edges", *options)
        return np.abs(
            np.diff([pixels(tmp_path / f"out{number}.png") for number in range(1, 6)], axis=0)
        ).mean()

    limit = 3 * np.abs(np.diff(frames.astype(float), axis=0)).mean()
    assert change() < limit < change("--smooth", 0)

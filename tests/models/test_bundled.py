"""The bundled models do what models/README.md says of them."""

import numpy as np
import pytest
from PIL import Image

PHOTOS = ["astronaut.png", "camera.png", "cat.png", "coffee.png", "dark.png", "portrait.png", "rocket.jpg"]


def pixels(file):
    return np.asarray(Image.open(file).convert("RGB"), float)


def psnr(picture, truth):
    return 10 * np.log10(255**2 / np.mean((np.asarray(picture, float) - np.asarray(truth, float)) ** 2))


@pytest.mark.parametrize(("ending", "least_gain"), [("png", 1.5), ("jpg", 0.8)])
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

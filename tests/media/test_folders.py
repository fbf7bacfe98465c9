"""`impasto run` on a folder of pictures."""

import os
import subprocess

import numpy as np
import pytest
from PIL import Image

from small_models import distance, enlarge, model, noise, planar, save


@pytest.fixture
def photos(tmp_path):
    folder = tmp_path / "my photos"
    (folder / "été").mkdir(parents=True)
    for seed, name in enumerate(["a.png", "b.JPG", "été/c.webp", "z.png"]):
        Image.fromarray(noise(8 + seed, 6, seed=seed)).save(folder / name, lossless=True)
    (folder / "notes.txt").write_text("no picture")
    (folder / "._a.png").write_text("what macOS leaves")
    return folder


@pytest.fixture
def command(tmp_path, device):
    return ["run", save(enlarge(), tmp_path), "--device", device]


def names_in(folder):
    return sorted(str(file.relative_to(folder)) for file in folder.rglob("*") if file.is_file())


def test_each_picture_keeps_its_name_and_format(impasto, command, photos, tmp_path):
    notes = impasto(*command, photos, tmp_path / "new/out").stderr
    assert names_in(tmp_path / "new/out") == ["a.png", "b.JPG", "z.png", "été/c.webp"]
    assert Image.open(tmp_path / "new/out/b.JPG").format == "JPEG"
    assert (
        distance(Image.open(tmp_path / "new/out/été/c.webp"), noise(10, 6, seed=2).repeat(2, 0).repeat(2, 1))
        == 0
    )
    assert (
        "wrote 4 pictures" in notes
        and "ignored 2 other files" in notes
        and notes.count("the model takes") == 1
    )
    assert "notes.txt: it is not a picture or a video" in notes and "._a.png: it is hidden" in notes


def test_a_run_continues_after_a_bad_file_and_can_skip_finished_ones(impasto, command, photos, tmp_path):
    (photos / "bad.png").write_bytes((photos / "a.png").read_bytes()[:60])
    result = impasto.attempt(*command, photos, tmp_path / "out")
    assert result.returncode == 1
    assert "bad.png as PNG: the file is cut off" in result.stderr and "1 failed" in result.stderr
    assert len(names_in(tmp_path / "out")) == 4

    Image.fromarray(noise(4, 4)).save(photos / "bad.png")
    (tmp_path / "out/a.png").write_bytes(b"done")
    assert "wrote 1 picture to" in impasto(*command, photos, tmp_path / "out", "--skip-done").stderr
    assert (tmp_path / "out/a.png").read_bytes() == b"done"


def test_results_inside_the_input_are_not_run_again(impasto, command, photos):
    arguments = [*command, photos, photos / "large", "--format", "png"]
    assert "wrote 4 pictures" in impasto(*arguments).stderr
    assert "skipped 4 done before" in impasto(*arguments, "--skip-done").stderr
    assert names_in(photos / "large") == ["a.png", "b.png", "z.png", "été/c.png"]


@pytest.mark.parametrize("way", ["subfolder", "hidden", "link to the output", "link in the output", "mask"])
def test_originals_are_never_replaced(impasto, command, photos, tmp_path, way):
    output = {"subfolder": photos / "été", "hidden": photos / ".old"}.get(way, tmp_path / "out")
    output.mkdir(exist_ok=True)
    options = ["--channel", f"4={output / 'a.png'}"] if way == "mask" else []
    if way == "mask":
        command[1] = save(planar("y = Conv(x, w)", 4, w=np.ones((3, 4, 1, 1), "f")), tmp_path)
    if way == "link to the output":
        (photos / "more").symlink_to(output)
    if way == "link in the output":
        (output / "a.png").symlink_to(photos / "z.png")
    Image.fromarray(noise(8, 6, 1)).save(output / "a.png")
    original = (output / "a.png").read_bytes()
    result = impasto.attempt(*command, photos, output, *options)
    assert result.returncode == 1 and "could be an input" in result.stderr
    assert (output / "a.png").read_bytes() == original


@pytest.mark.posix
def test_pictures_are_detected_by_content(impasto, command, tmp_path):
    (tmp_path / "in").mkdir()
    for name, kind in [("a.jfif", "JPEG"), ("scan.001", "PNG"), ("download", "WEBP")]:
        Image.fromarray(noise(4, 4)).save(tmp_path / "in" / name, kind)
    os.mkfifo(tmp_path / "in/pipe.png")
    assert "pipe.png: it is not a regular" in impasto(*command, tmp_path / "in", tmp_path / "out").stderr
    formats = {name: Image.open(tmp_path / "out" / name).format for name in names_in(tmp_path / "out")}
    assert formats == {"a.jfif": "JPEG", "download.webp": "WEBP", "scan.001.png": "PNG"}


def test_a_run_continues_after_an_unreadable_folder(impasto, command, photos, tmp_path):
    # Root ignores permissions unless it drops the capabilities that override them.
    arguments = [impasto.path, *command, photos, tmp_path / "out"]
    if os.geteuid() == 0:
        arguments = ["setpriv", "--bounding-set=-dac_override,-dac_read_search", *arguments]
    (photos / "été").chmod(0)
    result = subprocess.run(arguments, capture_output=True, text=True)
    (photos / "été").chmod(0o700)
    if "setpriv" in result.stderr or "wrote 4" in result.stderr:
        pytest.skip("this user reads every folder")
    assert result.returncode == 1 and "été: Permission denied" in result.stderr
    assert names_in(tmp_path / "out") == ["a.png", "b.JPG", "z.png"]


@pytest.mark.parametrize("by_flag", [True, False])
def test_cut_outs_lose_their_background(impasto, device, tmp_path, by_flag):
    mask = "mean = ReduceMax(x, axes)  mask = Round(mean)"
    if by_flag:
        net = planar(mask + "  y = Identity(mask)", outputs=1, axes=np.array([1]))
    else:
        net = planar(mask + "  y = Concat<axis = 1>(x, mask)", outputs=4, axes=np.array([1]))
    command = ["run", save(net, tmp_path), "--device", device, "--range", "0..1"]
    command += ["--mask-as-alpha"] if by_flag else []
    (tmp_path / "in").mkdir()
    halves = np.full((16, 32, 3), 60, np.uint8)
    halves[:, 16:] = 200
    Image.fromarray(halves).save(tmp_path / "in/a.jpg")
    Image.fromarray(halves).convert("RGBA").save(tmp_path / "in/a.png")

    impasto(*command, tmp_path / "in", tmp_path / "out")
    assert names_in(tmp_path / "out") == ["a.jpg.png", "a.png"]
    assert np.asarray(Image.open(tmp_path / "out/a.jpg.png"))[8, [4, 28], 3].tolist() == [0, 255]
    for name in "a.jpg", "a.png":
        assert "over white" in impasto(*command, tmp_path / "in" / name, tmp_path / "flat.jpg").stderr
        assert distance(Image.open(tmp_path / "flat.jpg"), np.where(halves == 60, 255, 200)) <= 2


def test_no_result_replaces_another_or_an_input(impasto, command, photos, tmp_path):
    Image.fromarray(noise(4, 4)).save(photos / "z.webp")
    result = impasto.attempt(*command, photos, tmp_path / "out", "--format", "png")
    assert result.returncode == 1 and "would replace" in result.stderr
    assert Image.open(tmp_path / "out/z.png").size == (22, 12)
    assert "also an input" in impasto.refuses(*command, photos, photos)

    (photos / photos.name).mkdir()
    Image.fromarray(noise(4, 4)).save(photos / photos.name / "a.png")
    assert "would replace" in impasto.attempt(*command, photos, tmp_path).stderr
    assert Image.open(photos / "a.png").size == (8, 6)


def test_usage_errors(impasto, command, photos, tmp_path):
    (tmp_path / "empty").mkdir()
    assert "holds no pictures or videos" in impasto.refuses(*command, tmp_path / "empty", tmp_path / "out")
    assert "must be one" in impasto.refuses(*command, photos, tmp_path / "out.png")
    assert "--format takes" in impasto.refuses(*command, photos, tmp_path / "out", "--format", "gif")
    assert "for videos" in impasto.refuses(*command, photos, tmp_path / "out", "--codec", "ffv1")
    assert not (tmp_path / "out").exists()


def test_no_state_passes_from_picture_to_picture(impasto, device, tmp_path):
    net = model(
        "(float[1, 3, h, w] x, float[1, 3, a, b] state) => (float[1, 3, h, w] y, float[1, 3, h, w] state2)",
        "y = Add(x, state)  state2 = Identity(y)",
    )
    (tmp_path / "in").mkdir()
    for name in "ab":
        Image.new("RGB", (4, 4), (50, 50, 50)).save(tmp_path / f"in/{name}.png")
    impasto("run", save(net, tmp_path), tmp_path / "in", tmp_path / "out", "--device", device)
    assert np.all(np.asarray(Image.open(tmp_path / "out/b.png")) == 50)

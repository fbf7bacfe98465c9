"""Tests each command of the program, as a user calls it."""

import json
import os

import numpy as np
import pytest
from PIL import Image

from small_models import distance, enlarge, identity, model, noise, planar, save


def rows_of(result):
    return {line[:13].strip(): line[14:] for line in result.stdout.splitlines()}


def test_the_bundled_upscaler_beats_bicubic(impasto, device, corpus, tmp_path):
    original = Image.open(corpus / "images/astronaut.png")
    small = original.resize((256, 256), Image.Resampling.BICUBIC)
    small.save(tmp_path / "small.png")
    impasto("run", "upscale2x", "small.png", "big.png", "--device", device, cwd=tmp_path)

    def psnr(picture):
        return 10 * np.log10(255**2 / np.mean((np.asarray(picture, float) - original) ** 2))

    assert psnr(Image.open(tmp_path / "big.png")) > 33
    assert psnr(small.resize(original.size, Image.Resampling.BICUBIC)) < 31


def test_run_needs_no_files_of_its_own_and_says_what_it_did(impasto, tmp_path):
    Image.fromarray(noise(20, 10)).save(tmp_path / "in.jpg")
    result = impasto("run", "upscale2x", "in.jpg", "out.png", cwd=tmp_path)
    assert Image.open(tmp_path / "out.png").size == (40, 20)
    assert result.stdout == ""
    assert "the model takes" not in result.stderr
    assert "wrote out.png: 20x10 to 40x20" in result.stderr
    result = impasto("run", save(planar("y = Relu(x)"), tmp_path), "in.jpg", "out.png", cwd=tmp_path)
    assert "found from trial runs that the model takes RGB in 0..1" in result.stderr


def test_the_optimised_device_gives_the_reference_devices_picture(impasto, device, tmp_path):
    Image.fromarray(noise(21, 13, 4)).save(tmp_path / "in.png")
    for name in (device, "reference"):
        impasto("run", "upscale2x", "in.png", f"{name}.png", "--device", name, cwd=tmp_path)
    assert distance(Image.open(tmp_path / f"{device}.png"), Image.open(tmp_path / "reference.png")) <= 1


def test_eval_keeps_the_order_and_types_of_the_outputs(impasto, device, tmp_path):
    net = model(
        "(float[n] a, float[n] b) => (bool[n] z, float[n] y, int64[1] x)",
        "x = Shape(a)  y = Sub(a, b)  z = Less(a, b)",
    )
    inputs = {"b": np.float32([2, 2, 2]), "a": np.float32([1, 2, 3])}
    outputs = impasto.eval(save(net, tmp_path), inputs, "--device", device)
    assert [output.dtype for output in outputs] == [np.bool_, np.float32, np.int64]
    assert [output.tolist() for output in outputs] == [[True, False, False], [-1, 0, 1], [3]]


def test_eval_takes_names_with_an_equals_sign(impasto, tmp_path):
    net = model("(float[1] a) => (float[1] y)", "y = Neg(a)")
    net.graph.input[0].name = net.graph.node[0].input[0] = "a=b:0"
    assert impasto.eval(save(net, tmp_path), {"a=b:0": np.float32([4])})[0].tolist() == [-4]


def test_info(impasto, tmp_path):
    rows = rows_of(impasto("info", "upscale2x", "--size", "100x50", "--device", "cpu"))
    assert rows["input"] == "'input' float32 [?, 3, ?, ?]"
    assert (rows["scale"], rows["size multiple"]) == ("2", "1")
    assert float(rows["cost"].split()[0]) == pytest.approx(100 * 50 * 2 * 151_632 / 1e9, rel=0.05)
    assert rows["memory"].endswith("MB in fp32")

    space_to_depth = planar("z = SpaceToDepth<blocksize = 4>(x)  y = DepthToSpace<blocksize = 4>(z)")
    assert rows_of(impasto("info", save(space_to_depth, tmp_path)))["size multiple"] == "4"


def test_info_describes_a_model_that_takes_no_picture(impasto, tmp_path):
    rows = rows_of(impasto("info", save(model("(float[5] x) => (float[5] y)", "y = Relu(x)"), tmp_path)))
    assert rows["output"] == "'y' float32 [5]"
    assert rows["pictures"].startswith("no")


def test_all_that_is_unsupported_is_listed(impasto, tmp_path):
    file = save(planar("a = Frobnicate(x)  y = Twiddle(a)"), tmp_path)
    for text in (impasto("info", file).stdout, impasto.refuses("bench", file)):
        assert "Frobnicate" in text and "Twiddle" in text


def test_text_from_a_model_cannot_inject_terminal_escapes(impasto, tmp_path):
    net = identity()
    net.metadata_props.add(key="note", value="two\nlines \x1b[2J {0} é")
    assert rows_of(impasto("info", save(net, tmp_path)))["metadata"] == r"note = two\x0alines \x1b[2J {0} é"


@pytest.mark.parametrize("mode", [[], ["--host"]], ids=["tensors", "host frames"])
def test_bench_as_json(impasto, device, mode):
    arguments = ["upscale2x", "--size", "48x32", "--runs", 3, "--device", device, *mode]
    figures = json.loads(impasto("bench", *arguments, "--json", "--profile").stdout)
    assert (figures["width"], figures["height"], figures["runs"]) == (48, 32, 3)
    assert 0 < figures["min_ms"] <= figures["median_ms"]
    assert 0 < figures["live_bytes"] <= figures["arena_bytes"]
    assert sum(step["flops"] for step in figures["steps"]) == pytest.approx(48 * 32 * 2 * 151_632, rel=0.05)


def test_bench_as_text(impasto, tmp_path):
    text = impasto("bench", save(enlarge(), tmp_path), "--size", "16X8", "--runs", 1, "--profile").stdout
    assert "GFLOP/s" in text and "16x8 in" in text and "new size" in text


def test_bench_plans_a_size_other_than_that_of_a_given_picture(impasto, tmp_path):
    fixed = planar("y = Add(x, offsets)", offsets=np.zeros((8, 8)))
    np.save(tmp_path / "x.npy", np.zeros((1, 3, 8, 8), np.float32))
    options = ["--size", "8x8", "--runs", 1, "--set", f"x={tmp_path / 'x.npy'}"]
    assert "new size" not in impasto("bench", save(fixed, tmp_path), *options).stdout


def test_bench_names_a_size_that_the_model_takes(impasto, tmp_path):
    space_to_depth = planar("z = SpaceToDepth<blocksize = 16>(x)  y = DepthToSpace<blocksize = 16>(z)")
    assert "try --size 1920x1088" in impasto.refuses(
        "bench", save(space_to_depth, tmp_path), "--size", "1920x1080"
    )


def test_bench_and_info_round_a_size_up_to_one_that_the_model_takes(impasto, tmp_path):
    file = save(planar("z = SpaceToDepth<blocksize = 7>(x)  y = DepthToSpace<blocksize = 7>(z)"), tmp_path)
    assert json.loads(impasto("bench", file, "--runs", 1, "--json").stdout)["width"] == 518
    assert rows_of(impasto("info", file, "--size", "20x10"))["cost"].endswith("at 20x10, padded to 21x14")


def test_bench_and_info_take_state_of_half_the_size(impasto, tmp_path):
    net = model(
        "(float[1, 3, h, w] x, float[1, 8, a, b] s) => (float[1, 3, h, w] y, float[1, 8, a, b] new_s)",
        """small = Conv<strides = [2, 2]>(x, widen)  both = Concat<axis = 1>(small, s)
           new_s = Conv(both, mix)  y = Relu(x)""",
        widen=np.ones((8, 3, 1, 1)),
        mix=np.ones((8, 16, 1, 1)) / 32,
    )
    file = save(net, tmp_path)
    assert rows_of(impasto("info", file, "--size", "32x16"))["cost"].endswith("at 32x16")
    result = impasto("bench", file, "--size", "32x16", "--runs", 1)
    assert "32x16 in" in result.stdout and "--host" in result.stderr


def test_info_reports_the_memory_that_a_huge_size_needs(impasto):
    assert " MB" in impasto("info", "upscale2x", "--size", "30000x20000", "--device", "cpu").stdout


def test_help_and_version(impasto):
    assert impasto("--version").stdout.startswith("impasto 0.")
    assert all(command in impasto("--help").stdout for command in ("run", "info", "eval", "bench"))
    assert "--range" in impasto("run", "--help").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "name a command"),
        ("paint", "paint"),
        ("run upscale2x", "INPUT is required"),
        ("info upscale2x --colour", "--colour"),
        ("info upscale2x --device tpu", "no device 'tpu'"),
        ("info upscale2x --threads 0", "--threads takes"),
        ("info upscale2x --precision fp8", "--precision takes"),
        ("info upscale2x --memory -1", "--memory takes"),
        ("bench upscale2x --size 1920", "--size takes"),
        ("bench upscale2x --size 0x5", "--size takes"),
        ("bench upscale2x --size 999999999x999999999", "999999999"),
        ("bench upscale2x --size 100000x100000", "memory"),
        ("bench upscale2x --set strength=1", "which takes 'input'"),
        ("run upscale2x a.png b.png --range 1..1", "--range takes"),
        ("run upscale2x a.png b.png --mean 1,2", "--mean takes"),
        ("run upscale2x a.png b.png --scale nan", "--scale takes"),
        ("run upscale2x absent.png b.png", "absent.png: No such file"),
        ("run absent.onnx a.png b.png", "absent.onnx: No such file"),
        ("run upscale a.png b.png", "the bundled models are flowers, glass, paint, upscale2x, woodcut"),
        ("eval upscale2x --out results", "'input' was not given"),
        ("eval upscale2x input=absent.npy --out results", "absent.npy: No such file"),
    ],
)
def test_invalid_arguments(impasto, tmp_path, arguments, cause):
    assert cause in impasto.refuses(*arguments.split(), cwd=tmp_path)
    assert not any(tmp_path.iterdir())


@pytest.fixture
def refusal(impasto, tmp_path):
    """Gives a function that returns the error line of `run` for a model file."""

    def refused(file, *arguments, **options):
        Image.fromarray(noise(8, 8)).save(tmp_path / "in.png")
        line = impasto.refuses("run", file, tmp_path / "in.png", tmp_path / "out.png", *arguments, **options)
        assert not (tmp_path / "out.png").exists()
        return line

    return refused


@pytest.mark.parametrize("fraction", [0, 0.1, 0.5, 0.9])
def test_a_truncated_model(refusal, tmp_path, fraction):
    content = identity(32).SerializeToString()
    (tmp_path / "cut.onnx").write_bytes(content[: int(len(content) * fraction)])
    assert "cut.onnx" in refusal(tmp_path / "cut.onnx")


@pytest.mark.parametrize(
    "content",
    [b"<!DOCTYPE html><html>", b"version https://git-lfs", b"PK\x03\x04archive", b"\x89PNG\r\n\x1a\n"],
)
def test_a_file_that_is_not_a_model(refusal, tmp_path, content):
    (tmp_path / "mistaken.onnx").write_bytes(content + bytes(100))
    assert "mistaken.onnx" in refusal(tmp_path / "mistaken.onnx")


def test_a_missing_side_file(refusal, tmp_path):
    file = save(identity(), tmp_path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    (tmp_path / "weights.bin").unlink()
    assert "weights.bin" in refusal(file)


def test_an_absent_gpu(impasto, refusal):
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    assert "cpu" in refusal("upscale2x", "--device", "cuda", env=hidden).lower()
    assert rows_of(impasto("info", "upscale2x", env=hidden))["device"].startswith("CPU")


def test_scenes_leave_an_automatic_vulkan_device_and_refuse_a_named_one(impasto, vulkan, tmp_path):
    scene = ["scene", "trails", tmp_path / "out.png", "--frames", 2, "--size", "32x32"]
    assert "does not support scenes" in impasto.refuses(*scene, "--device", "vulkan")
    assert "running on the CPU" in impasto(*scene, env=os.environ | {"IMPASTO_DEVICE": "vulkan"}).stderr

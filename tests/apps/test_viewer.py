"""Tests the viewer in a real window. Its pictures fill the left 1020 pixels, and its panel the rest."""

import re
import shutil
import socket
import struct
import subprocess

import numpy as np
import pytest
from PIL import Image
from screen import Screen, wait_for

from small_models import distance, flat, model, noise, planar, save

RED, CYAN, BLUE, YELLOW = (200, 0, 0), (55, 255, 255), (0, 0, 255), (255, 255, 0)


@pytest.fixture(scope="module")
def screen(impasto):
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("Xvfb or xdotool is not installed")
    if "no viewer" in impasto.attempt("view", "paint", env={}).stderr:
        pytest.skip("this build has no viewer")
    with Screen.start() as started:
        yield started


@pytest.fixture
def view(impasto, screen, tmp_path):
    save(planar("y = Sub(one, x)", one=1.0), tmp_path, "negative.onnx")
    Image.fromarray(flat(RED, 64, 48)).save(tmp_path / "red.png")
    processes = []

    def start(*arguments, **variables):
        command = [impasto.path, "view", *map(str, arguments)]
        processes.append(
            subprocess.Popen(
                command, env=screen.environment | variables, cwd=tmp_path, stderr=subprocess.PIPE, text=True
            )
        )
        screen.do("windowfocus", "--sync", screen.window())
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def close(screen, process):
    screen.do("key", "Escape")
    notes = process.communicate(timeout=60)[1]
    assert process.returncode == 0, notes
    return notes


def osc(address, *numbers):
    texts = (text.encode() + bytes(4 - len(text) % 4) for text in (address, "," + "f" * len(numbers)))
    return b"".join(texts) + struct.pack(f">{len(numbers)}f", *numbers)


def osc_sender(process):
    """Returns a function that sends a packet to a viewer that was started with `--osc 0`."""
    while not (match := re.search(r"port (\d+) of 127.0.0.1", process.stderr.readline())):
        assert process.poll() is None

    def send(packet):
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            sender.sendto(packet, ("127.0.0.1", int(match[1])))

    return send


def test_the_divider_and_snapshots(screen, view, tmp_path):
    process = view("negative.onnx", "red.png")
    wait_for(lambda: screen.shows(400, 200, RED) and screen.shows(700, 200, CYAN))
    screen.drag((510, 300), (200, 300), lambda: screen.shows(400, 200, CYAN))
    assert screen.shows(150, 200, RED)
    (tmp_path / "impasto-001.png").write_text("precious")
    screen.do("key", "s")
    close(screen, process)
    assert distance(Image.open(tmp_path / "impasto-002.png"), flat(CYAN, 64, 48)) == 0
    assert (tmp_path / "impasto-001.png").read_text() == "precious"


def test_a_slider(screen, view, tmp_path):
    save(planar("y = Sub(one, x)", one=0.0), tmp_path, "black.onnx")
    view("negative.onnx", "red.png", "--blend", "black.onnx")
    wait_for(lambda: screen.shows(700, 200, CYAN))
    screen.drag((1060, 55), (1270, 55), lambda: screen.shows(700, 200, (0, 0, 0)))


def test_the_sketch_pad(screen, view):
    view("negative.onnx")

    def is_marked(x, y):
        pixels = screen.pixels()[y - 3 : y + 4]
        return pixels[:, x].min() < 128 and pixels[:, x + 506].max() > 128

    wait_for(lambda: screen.shows(250, 300, (255, 255, 255)) and screen.shows(750, 300, (0, 0, 0)))
    screen.drag((100, 300), (400, 300), lambda: is_marked(250, 300))
    screen.drag((250, 250), (250, 350), lambda: not is_marked(250, 300), button=3)
    assert is_marked(150, 300)
    screen.do("key", "c")
    wait_for(lambda: not is_marked(150, 300))
    screen.do("key", "z")
    wait_for(lambda: is_marked(150, 300))


def test_the_pad_has_a_brush_saves_its_drawing_and_leads_back(screen, view, tmp_path):
    process = view("negative.onnx", "red.png")
    wait_for(lambda: screen.shows(700, 200, CYAN))
    screen.do("key", "p", *["bracketright"] * 9)
    wait_for(lambda: screen.shows(750, 300, (0, 0, 0)))
    screen.drag((100, 300), (400, 300), lambda: screen.shows(756, 306, (255, 255, 255)))
    screen.do("key", "s", "p")
    wait_for(lambda: screen.shows(700, 200, CYAN))
    close(screen, process)
    column = np.asarray(Image.open(tmp_path / "impasto-001-drawing.png"))[:, 128, 0]
    assert 9 <= (column == 0).sum() <= 10 and ((column > 0) & (column < 255)).any()
    assert (np.asarray(Image.open(tmp_path / "impasto-001.png"))[:, 128, 0] == 255 - column).all()


def test_full_screen_is_clean(screen, view):
    process = view("negative.onnx", "red.png", "--full-screen")
    wait_for(lambda: screen.shows(200, 200, CYAN))
    row = screen.pixels()[20]
    assert (row[160:1120] == CYAN).all() and not row[:160].any() and not row[1120:].any()
    screen.do("key", "Escape")
    wait_for(lambda: screen.shows(200, 200, RED))
    screen.do("windowfocus", "--sync", screen.window())
    close(screen, process)


def test_the_stage_is_clean_beside_the_controls(screen, view):
    view("negative.onnx", "red.png", "--stage")
    stage = screen.do("search", "--sync", "--onlyvisible", "--name", "Stage").strip()
    screen.do("windowsize", stage, 400, 200, "windowmove", stage, 0, 520, "windowraise", stage)
    wait_for(lambda: screen.shows(100, 600, CYAN) and screen.shows(50, 600, (0, 0, 0)))
    assert screen.shows(100, 200, RED)
    screen.do("key", "w")
    wait_for(lambda: screen.shows(100, 600, RED))


def test_osc_and_presets(screen, view, tmp_path):
    signature = "(float[1, 3, h, w] x, float[1] gain) => (float[1, 3, h, w] y)"
    save(model(signature, "y = Mul(x, gain)"), tmp_path, "gain.onnx")
    process = view("gain.onnx", "red.png", "--osc", 0, "--range", "0..1", "--out-range", "0..1")
    send = osc_sender(process)
    wait_for(lambda: screen.shows(700, 200, RED))
    for bad, cause in [
        (b"junk", "malformed"),
        (osc("/hue"), "hue takes"),
        (osc("/smooth", 0.5), "without /smooth/on"),
        (osc("/scale", 2), "no control /scale"),
        (osc("/set/absent", 1), "absent"),
    ]:
        send(bad)
        assert cause in process.stderr.readline()
    parts = osc("/hue", 1 / 3), osc("/set/gain", 0.5)
    send(b"#bundle\0" + bytes(8) + b"".join(struct.pack(">i", len(part)) + part for part in parts))
    wait_for(lambda: screen.shows(700, 200, (0, 100, 0)))
    screen.do("key", "shift+3")
    wait_for((tmp_path / "impasto-presets.json").exists)
    send(osc("/set/gain", 0))
    wait_for(lambda: screen.shows(700, 200, (0, 0, 0)))
    send(osc("/preset", 3))
    wait_for(lambda: screen.shows(700, 200, (0, 100, 0)))
    close(screen, process)

    process = view("gain.onnx", "red.png", "--range", "0..1", "--out-range", "0..1")
    wait_for(lambda: screen.shows(700, 200, RED))
    screen.do("key", "3")
    wait_for(lambda: screen.shows(700, 200, (0, 100, 0)))
    (tmp_path / "impasto-presets.json").write_text("precious")
    screen.do("key", "shift+1")
    assert "as presets" in close(screen, process)
    assert (tmp_path / "impasto-presets.json").read_text() == "precious"


def test_a_recording_holds_what_was_shown(screen, view, tmp_path):
    if not shutil.which("ffmpeg"):
        pytest.skip("ffmpeg is not installed")
    Image.fromarray(flat((*BLUE, 128), 63, 47)).save(tmp_path / "glass.png")
    process = view("negative.onnx", "glass.png")
    screen.do("key", "h")
    wait_for(lambda: screen.shows(700, 200, (128, 128, 0)))
    screen.do("key", "r")
    assert "recording" in process.stderr.readline()
    screen.drop(tmp_path / "red.png")
    wait_for(lambda: screen.shows(700, 200, CYAN))
    screen.do("sleep", 0.2)
    assert "wrote impasto-001.mp4" in close(screen, process)
    decode = ["ffmpeg", "-v", "error", "-i", "impasto-001.mp4", "-pix_fmt", "rgb24", "-f", "rawvideo", "-"]
    frames = np.frombuffer(subprocess.check_output(decode, cwd=tmp_path), np.uint8).reshape(-1, 48, 64, 3)
    assert distance(frames[0, 20, 30], (128, 128, 0)) <= 6 and distance(frames[-1, 20, 30], CYAN) <= 6


def test_a_scene_without_a_model_has_live_settings(screen, view):
    process = view("dendrite", "--size", "160x90", "--count", 500, "--osc", 0)
    send = osc_sender(process)

    def covered():
        """Returns the share of the picture that is not the blue background."""
        pixels = screen.pixels()[80:640, :1000]
        return (pixels[..., 2] < pixels[..., 1] + 20).mean()

    send(osc("/scene/background", 0, 0, 1))
    wait_for(lambda: 0.03 < covered() < 0.5)
    send(osc("/scene/speed", 0))
    send(osc("/scene/restart"))
    wait_for(lambda: covered() < 0.01)
    screen.do("sleep", 0.5)
    assert covered() < 0.01
    send(osc("/scene/speed", 100))
    wait_for(lambda: covered() > 0.05)
    screen.do("key", "space")
    screen.drag((500, 200), (500, 600), lambda: True, button=3)
    screen.do("click", "--repeat", 25, "--delay", 20, 4)
    wait_for(lambda: covered() > 0.15)

    def green_share():
        pixels = screen.pixels()[80:640, :1000].astype(int)
        return (pixels[..., 1] > pixels[..., ::2].max(2) + 20).mean()

    assert green_share() < 0.02
    send(osc("/scene/palette", 4))
    wait_for(lambda: green_share() > 0.05)
    close(screen, process)


def test_dropped_files(screen, view, tmp_path):
    process = view("negative.onnx", "red.png")
    wait_for(lambda: screen.shows(700, 200, CYAN))
    (tmp_path / "bad.png").write_text("no picture")
    screen.drop(tmp_path / "bad.png")
    assert "bad.png" in process.stderr.readline()
    Image.fromarray(flat(BLUE, 64, 48)).save(tmp_path / "très bleu.PNG")
    screen.drop(tmp_path / "très bleu.PNG")
    wait_for(lambda: screen.shows(700, 200, YELLOW))
    screen.drop(save(planar("y = Mul(half, x)", half=0.4), tmp_path, "dim.onnx"))
    wait_for(lambda: screen.shows(700, 200, (0, 0, 102)))
    close(screen, process)


@pytest.mark.parametrize("options", [[], ["--in-between"]])
def test_a_clip_plays_in_a_loop(screen, view, tmp_path, options):
    frames = (b"FRAME\n" + bytes([level]) * 64 * 48 for level in [20] * 15 + [220] * 15)
    (tmp_path / "clip.y4m").write_bytes(
        b"YUV4MPEG2 W64 H48 F25:1 Cmono XCOLORRANGE=FULL\n" + b"".join(frames)
    )
    process = view("negative.onnx", "clip.y4m", *options)
    for level in (235, 35, 235):
        wait_for(lambda level=level: screen.shows(700, 200, [level] * 3))
    assert "were dropped" in close(screen, process)


def test_a_gpus_results_are_drawn_and_saved_without_the_host(screen, view, shared_opengl, tmp_path):
    picture = noise(63, 47)
    picture[5:20] = RED
    Image.fromarray(picture).save(tmp_path / "noise.png")
    Image.fromarray(flat((*BLUE, 128), 64, 48)).save(tmp_path / "glass.png")
    process = view("negative.onnx", "red.png", "--device", "vulkan", **shared_opengl)
    screen.do("key", "h")
    wait_for(lambda: screen.shows(700, 200, CYAN))
    # The first result of a size or a format finds no buffer, so each file is shown twice.
    for name, colour in [("glass.png", (128, 128, 0)), ("noise.png", CYAN)]:
        Image.fromarray(np.full_like(Image.open(tmp_path / name), 255)).save(tmp_path / "white.png")
        for file, shown in [("white.png", (0, 0, 0)), (name, colour)]:
            screen.drop(tmp_path / file)
            wait_for(lambda shown=shown: screen.shows(700, 200, shown))
    screen.do("key", "s")
    assert int(re.search(r"(\d+) results stayed on the GPU", close(screen, process))[1]) >= 2
    assert np.array_equal(Image.open(tmp_path / "impasto-001.png"), 255 - picture)


def test_results_pass_through_the_host_to_another_driver(screen, view, shared_opengl):
    process = view("negative.onnx", "red.png", "--device", "vulkan")
    wait_for(lambda: screen.shows(700, 200, CYAN))
    assert "through host memory: OpenGL" in close(screen, process)


def test_the_window_stays_responsive_while_the_model_is_busy(screen, view, tmp_path):
    layers = " ".join(f"t{n + 1} = Conv<pads = [3, 3, 3, 3]>(t{n}, inner)" for n in range(400))
    weights = {
        "first": np.zeros((64, 3, 1, 1)),
        "inner": np.zeros((64, 64, 7, 7)),
        "last": np.zeros((3, 64, 1, 1)),
    }
    save(planar(f"t0 = Conv(x, first) {layers} y = Conv(t400, last)", **weights), tmp_path, "slow.onnx")
    process = view("slow.onnx", "--device", "cpu", "--threads", 1)
    wait_for(lambda: screen.shows(250, 300, (255, 255, 255)))
    screen.drag((100, 300), (400, 300), lambda: screen.pixels()[297:304, 250].min() < 128)
    assert "0.0 ms in the model" in close(screen, process), "it had not finished one frame"


def test_a_scene_moves_until_it_is_paused(screen, view):
    process = view("negative.onnx", "trails", "--size", "160x120", "--count", 16)

    def picture_area():
        return screen.pixels()[200:500, 100:900]

    wait_for(lambda: screen.pixels()[200, 700].min() > 150)  # The negative of the dark backdrop.
    first = picture_area()
    wait_for(lambda: (picture_area() != first).any())
    screen.do("key", "space")
    wait_for(lambda: (picture_area() == picture_area()).all())
    close(screen, process)


def test_failures_to_start(impasto, screen):
    assert "cannot open a window" in impasto.refuses("view", "paint", env={})
    assert "missing.png" in impasto.refuses("view", "paint", "missing.png", env=screen.environment)
    assert "/dev/video99" in impasto.refuses("view", "paint", "/dev/video99", env=screen.environment)

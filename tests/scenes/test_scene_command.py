"""`impasto scene`, and the files that it reads and writes. trimesh stands for other tools."""

import base64
import json
import shutil
import signal
import struct
import subprocess

import numpy as np
import pytest
import trimesh
from PIL import Image

from small_models import distance, planar, save

SMALL = {
    "dendrite": ["--count", 600],
    "crowd": ["--count", 200],
    "voxels": ["--resolution", 16],
    "points": [],
    "trails": ["--count", 8],
}
TINY = ["--size", "96x64"]
CLOUD = np.float32([[0, 0, 0], [4, 0, 1], [1, 2, 3]])
RED_GREEN_GREY = np.uint8([[255, 0, 0], [0, 255, 0], [128, 128, 128]])


def opened(file):
    scene = trimesh.load(file, process=False)
    return next(iter(scene.geometry.values())) if isinstance(scene, trimesh.Scene) else scene


def lumas(file, width=96, height=64):
    frames = file.read_bytes().split(b"FRAME\n")[1:]
    return np.array([np.frombuffer(frame, np.uint8, width * height) for frame in frames], float)


@pytest.fixture
def read_cloud(impasto, tmp_path):
    """Round-trips a point cloud through the program, before any wave. Returns its points and colours."""

    def read(content, name="in.ply", *options):
        (tmp_path / name).write_bytes(content)
        options = ["--input", name, "--frames", 1, "--reach", 1e6, *options]
        impasto("scene", "points", "out.ply", *options, cwd=tmp_path)
        cloud = opened(tmp_path / "out.ply")
        order = np.argsort(cloud.vertices @ [1, 10, 100])
        return cloud.vertices[order], cloud.colors[order, :3]

    return read


@pytest.mark.parametrize("scene", SMALL)
def test_each_scene_runs_with_no_file(impasto, cpu_or_cuda, tmp_path, scene):
    options = [*SMALL[scene], "--frames", 20, "--device", cpu_or_cuda]
    result = impasto("scene", scene.upper(), "é 1.PNG", *options, *TINY, cwd=tmp_path)
    assert result.stdout == "" and "wrote é 1.PNG: 96x64" in result.stderr
    assert np.asarray(Image.open(tmp_path / "é 1.PNG")).std((0, 1)).min() > 3
    impasto("scene", scene, "out.glb", *options, cwd=tmp_path)
    assert len(opened(tmp_path / "out.glb").vertices) > 500


@pytest.mark.parametrize("ending", ["gltf", "GLB", "obj", "ply"])
def test_other_tools_open_a_closed_surface_and_so_do_we(impasto, tmp_path, ending):
    options = ["--shape", "cube", "--count", 200, "--surface", "--resolution", 32, "--frames", 40]
    told = impasto("scene", "dendrite", f"out.{ending}", *options, cwd=tmp_path).stderr
    mesh = opened(tmp_path / f"out.{ending}")
    assert f"{len(mesh.vertices)} vertices and {len(mesh.faces)} triangles" in told
    assert mesh.is_watertight and mesh.is_winding_consistent and mesh.volume > 0.05
    told = impasto(
        "scene", "dendrite", "again.ply", "--input", f"out.{ending}", "--count", 999, cwd=tmp_path
    ).stderr
    assert "has no skin" in told
    assert np.abs(opened(tmp_path / "again.ply").bounds).max() < np.abs(mesh.bounds).max() + 0.1


def test_an_effect_is_applied_to_pictures_and_clips(impasto, cpu_or_cuda, tmp_path):
    negative = save(planar("y = Sub(one, x)", one=1.0), tmp_path)
    command = ["--count", 30, "--frames", 9, "--turns", 0.05, "--device", cpu_or_cuda, *TINY]
    for name, options in {"plain": [], "effect": ["--effect", negative]}.items():
        for ending in ("png", "y4m"):
            impasto("scene", "trails", f"{name}.{ending}", *command, *options, cwd=tmp_path)
    assert (
        distance(255 - np.asarray(Image.open(tmp_path / "plain.png")), Image.open(tmp_path / "effect.png"))
        <= 1
    )
    assert lumas(tmp_path / "plain.y4m").shape == (9, 96 * 64)
    assert np.abs(lumas(tmp_path / "plain.y4m") + lumas(tmp_path / "effect.y4m") - 251).max() <= 2
    impasto("scene", "trails", "big.png", *command, "--effect", "upscale2x", cwd=tmp_path)
    assert Image.open(tmp_path / "big.png").size == (192, 128)


def test_in_between_frames_follow_the_scenes_motion(impasto, cpu_or_cuda, tmp_path):
    command = ["--count", 500, "--frames", 42, "--turns", 0.2, "--device", cpu_or_cuda]
    command += ["--size", "192x128", "--effect", save(planar("y = Relu(x)"), tmp_path)]
    impasto("scene", "crowd", "all.y4m", *command, cwd=tmp_path)
    impasto("scene", "crowd", "some.y4m", *command, "--every", 4, cwd=tmp_path)
    truth, warped = lumas(tmp_path / "all.y4m", 192, 128), lumas(tmp_path / "some.y4m", 192, 128)
    assert len(warped) == 42 and (warped[::4] == truth[::4]).all() and (warped[-1] == truth[-1]).all()
    faded = (truth[32] + truth[36]) / 2
    assert np.square(warped[34] - truth[34]).mean() < np.square(faded - truth[34]).mean() / 2


def test_ctrl_c_leaves_a_playable_clip(impasto, tmp_path):
    command = [impasto.path, "scene", "trails", "-", "--frames", "1000000", *TINY]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        start = process.stdout.raw.read(1)
        while b"FRAME" not in start:
            start += process.stdout.raw.read(64)
        process.send_signal(signal.SIGINT)
        rest, told = process.communicate(timeout=60)
    assert process.returncode == 130 and b"playable" in told
    assert len((start + rest).split(b"\n", 1)[1]) % (6 + 96 * 64 * 3 // 2) == 0


def test_a_clip_for_players(impasto, tmp_path):
    result = impasto.attempt("scene", "voxels", "out.mp4", "--frames", 6, *TINY, cwd=tmp_path)
    if "no FFmpeg" in result.stderr or not shutil.which("ffprobe"):
        pytest.skip("there is no FFmpeg")
    probe = ["ffprobe", "-v", "error", "-show_streams", "-of", "json", tmp_path / "out.mp4"]
    (stream,) = json.loads(subprocess.check_output(probe))["streams"]
    assert (stream["nb_frames"], stream["r_frame_rate"], stream["pix_fmt"]) == ("6", "30/1", "yuv420p")


def test_a_networks_output_is_the_depth(impasto, cpu_or_cuda, tmp_path):
    photo = np.zeros((8, 16, 3), np.uint8)
    photo[:, 8:, 0] = 255
    Image.fromarray(photo).save(tmp_path / "photo.png")
    red = save(planar("y = Conv(x, w)", w=np.float32([1, 0, 0]).reshape(1, 3, 1, 1)), tmp_path)
    options = ["--input", "photo.png", "--depth-model", red, "--resolution", 16, "--device", cpu_or_cuda]
    impasto("scene", "voxels", "out.ply", *options, cwd=tmp_path)
    mesh = opened(tmp_path / "out.ply")
    assert mesh.bounds == pytest.approx(np.array([[0, 0, -0.25], [0.5, 0.25, 0.25]]), abs=1e-3)
    assert (mesh.visual.vertex_colors[:, :3] == [255, 0, 0]).all()


def test_growth_runs_with_the_fox(impasto, cpu_or_cuda, corpus, tmp_path):
    options = ["--input", corpus / "meshes/fox.glb", "--count", 2000, "--device", cpu_or_cuda]
    rest = trimesh.load(corpus / "meshes/fox.glb").bounds
    poses = []
    for frames in (60, 70):
        told = impasto(
            "scene", "dendrite", "fox.ply", *options, "--animation", "walk", "--frames", frames, cwd=tmp_path
        )
        assert "no skin" not in told.stderr
        poses.append(opened(tmp_path / "fox.ply"))
        assert poses[-1].bounds == pytest.approx(rest, abs=20)
    assert 5 < np.abs(poses[0].vertices - poses[1].vertices).max() < 80
    assert "Survey" in impasto.refuses(
        "scene", "dendrite", "fox.ply", *options, "--animation", "fly", cwd=tmp_path
    )


def ply(encoding, position="float", colour="uchar", newline="\n", offset=0):
    codes = {"float": "f", "double": "d", "uchar": "B", "ushort": "H"}
    white = {"uchar": 255, "ushort": 65535, "float": 1}[colour]
    header = ["ply", f"format {encoding} 1.0", "comment end_header is later", "element camera 1"]
    header += ["property list uchar float view", "element vertex 3", "property float intensity"]
    header += [f"property {colour} {name}" for name in ("red", "green", "blue")]
    header += [f"property {position} {name}" for name in "zyx"]
    rows = [("Bff", [2, 0.5, 1.5])]
    for point, levels in zip(CLOUD.astype(float) + offset, RED_GREEN_GREY.tolist(), strict=True):
        levels = [level / 255 if white == 1 else level * white // 255 for level in levels]
        rows.append(("f" + 3 * codes[colour] + 3 * codes[position], [7, *levels, *point[::-1]]))
    if encoding == "ascii":
        body = "".join(" ".join(map(str, row)) + newline for _, row in rows).encode()
    else:
        body = b"".join(struct.pack((">" if "big" in encoding else "<") + form, *row) for form, row in rows)
    return newline.join([*header, "end_header", ""]).encode() + body


@pytest.mark.parametrize(
    "content",
    [
        ply("ascii"),
        b"\xef\xbb\xbf" + ply("ascii", colour="float", newline="\r\n"),
        ply("binary_little_endian", newline="\r\n"),
        ply("binary_big_endian", "double", "ushort"),
        ply("binary_little_endian", "double", offset=5_400_000),
    ],
    ids=range(5),
)
def test_ply_as_tools_write_it(read_cloud, content):
    points, colours = read_cloud(content)
    assert (points == CLOUD).all() and (colours == RED_GREEN_GREY).all()


def test_z_up_and_obj(read_cloud):
    assert (read_cloud(ply("ascii"), "a b.PLY", "--z-up")[0] == [[1, 3, -2], [0, 0, 0], [4, 1, 0]]).all()
    text = b"# a\r\nv 0 0 0 1 0 0\r\nv\t+4 0 \\\r\n1e0 0 1 0 # b\r\nvt 0 0\r\n"
    text += b"v 1 2 3 .502 .502 .502\r\nf -1/1 1//1 2/1/1"
    points, colours = read_cloud(text, "in.obj")
    assert (points == CLOUD).all() and (colours == RED_GREEN_GREY).all()


def gltf(**changes):
    """Returns CLOUD as a glTF triangle: strided int16, a sparse last vertex, two transforms that cancel."""
    data = np.int16([[0, 0, 0, 9], [4, 0, 1, 9], [7, 7, 7, 9], [1, 2, 3, 2]]).tobytes()
    sparse = {
        "count": 1,
        "indices": {"bufferView": 1, "byteOffset": 6, "componentType": 5123},
        "values": {"bufferView": 1},
    }
    document = {
        "asset": {"version": "2.0"},
        "buffers": [
            {
                "byteLength": 32,
                "uri": "data:application/octet-stream;base64," + base64.b64encode(data).decode(),
            }
        ],
        "bufferViews": [
            {"buffer": 0, "byteLength": 24, "byteStride": 8},
            {"buffer": 0, "byteOffset": 24, "byteLength": 8},
        ],
        "accessors": [{"bufferView": 0, "componentType": 5122, "type": "VEC3", "count": 3, "sparse": sparse}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}}]}],
        "images": [{"uri": "absent.png"}],
        "nodes": [
            {"mesh": 0, "translation": [1, 0, 0], "rotation": [0, 0, 1, 0], "scale": [2, 2, 2]},
            {"children": [0], "matrix": [-0.5, 0, 0, 0, 0, -0.5, 0, 0, 0, 0, 0.5, 0, 0.5, 0, 0, 1]},
            {"mesh": 0},
        ],
        "scenes": [{"nodes": [1]}],
    }
    return json.dumps(document | changes).encode()


def test_gltf_as_tools_write_it(read_cloud):
    assert read_cloud(gltf(), "in.gltf")[0] == pytest.approx(CLOUD, abs=1e-5)


@pytest.mark.parametrize(
    "name, content, cause",
    [
        ("a.ply", b"", "no PLY"),
        ("a.ply", ply("binary_little_endian")[:-3], "cut off"),
        ("a.ply", ply("ascii").replace(b"vertex 3", b"vertex 2000000000"), "cut off"),
        ("a.ply", ply("ascii").replace(b"4.0", b"4,0"), "not a number"),
        ("a.ply", ply("ascii").replace(b"float x", b"float w"), "no x, y and z"),
        ("a.ply", ply("ascii"), "no triangles"),
        ("a.obj", b"v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 4", "vertex 3, of only 3"),
        ("a.obj", b"v 0 0 0\nv 1 0 0\nv 0 1 nan\nf 1 2 3", "not finite"),
        ("a.obj", b"\x89PNG", "no vertices"),
        ("a.stl", b"solid", "ends in .glb"),
        ("a.glb", b"glTF\2\0\0\0\xff\0\0\0", "cut off"),
        ("a.gltf", gltf()[:-9], "damaged"),
        ("a.gltf", gltf(), "encloses no volume"),
        ("a.gltf", gltf()[:-1] + b', "extras": ' + b"[" * 100000 + b"]" * 100000 + b"}", "nested"),
        ("a.gltf", gltf(extensionsRequired=["KHR_draco_mesh_compression"]), "without compression"),
        ("a.gltf", gltf(nodes=[{"children": [1]}, {"children": [0]}]), "own ancestor"),
        ("a.gltf", gltf(nodes=[{}, {"mesh": 4}]), "the mesh 4"),
        ("a.gltf", gltf().replace(b'"count": 3', b'"count": 30'), "past its buffer"),
        ("a.gltf", gltf().replace(b'"count": 3', b'"count": 3000000000'), "more than"),
        ("a.gltf", gltf(buffers=[{"byteLength": 32, "uri": "absent.bin"}]), "absent.bin"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_is_refused_and_nothing_is_lost(impasto, tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    (tmp_path / "out.ply").write_text("precious")
    assert cause in impasto.refuses("scene", "dendrite", "out.ply", "--input", name, cwd=tmp_path)
    assert (tmp_path / "out.ply").read_text() == "precious"


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ("forest a.png", "SCENE takes dendrite, crowd, voxels, points or trails"),
        ("crowd a.png --surface", "--surface is only for these scenes: dendrite"),
        ("crowd a.png --edges", "--effect"),
        ("crowd a.ply --effect paint", "for pictures and videos"),
        ("crowd a.png --codec ffv1", "for videos"),
        ("crowd a.png --size 9000x10", "from 1 to 8192"),
        ("crowd absent/a.glb", "No such file"),
        ("trails a.stl", "a.stl"),
        ("dendrite a.png --animation run", "needs --input"),
        ("voxels black.png --input black.png", "also an input"),
        ("voxels a.glb --input black.png", "the scene is empty"),
    ],
)
def test_mistakes(impasto, tmp_path, arguments, cause):
    Image.new("L", (4, 4)).save(tmp_path / "black.png")
    assert cause in impasto.refuses("scene", *arguments.split(), cwd=tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["black.png"]

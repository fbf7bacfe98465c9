"""Holds each architecture that is built from named weights to spandrel, over its variants and sizes."""

import re

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

from bench.cases import BOUNDS, relative_error
from small_models import noise

spandrel = pytest.importorskip("spandrel")
import torch  # noqa: E402

from bench.architectures import from_spandrel, rescale  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:torch.meshgrid")

ESRGAN = {"num_filters": 8, "num_blocks": 2}
PLKSR = {"dim": 16, "n_blocks": 2, "kernel_size": 7}
SWIN = {"embed_dim": 12, "depths": [2, 1], "num_heads": [2, 3], "window_size": 8, "mlp_ratio": 2}
HAT = SWIN | {"squeeze_factor": 6, "upsampler": "pixelshuffle"}
DAT = {"embed_dim": 64, "depth": [3, 2], "num_heads": [4, 2], "split_size": [4, 8], "expansion_factor": 2}
VARIANTS = {
    "esrgan": ("ESRGAN.ESRGAN", ESRGAN),
    "esrgan_x1_grey": ("ESRGAN.ESRGAN", ESRGAN | {"scale": 1, "in_nc": 1, "out_nc": 1}),
    "esrgan_plus_x8": ("ESRGAN.ESRGAN", ESRGAN | {"scale": 8, "plus": True}),
    "esrgan_unshuffle_x2": ("ESRGAN.ESRGAN", ESRGAN | {"in_nc": 12, "shuffle_factor": 2}),
    "esrgan_unshuffle_x1": ("ESRGAN.ESRGAN", ESRGAN | {"in_nc": 48, "shuffle_factor": 4}),
    "compact": ("Compact.Compact", {"num_feat": 12, "num_conv": 3}),
    "compact_x1": ("Compact.Compact", {"num_feat": 8, "num_conv": 1, "upscale": 1}),
    "compact_x3_rgba": ("Compact.Compact", {"num_feat": 8, "upscale": 3, "num_in_ch": 4, "num_out_ch": 4}),
    "span": ("SPAN.SPAN", {"num_in_ch": 3, "num_out_ch": 3, "feature_channels": 12}),
    "span_no_norm": (
        "SPAN.SPAN",
        {"num_in_ch": 3, "num_out_ch": 3, "upscale": 2, "norm": False, "feature_channels": 8},
    ),
    "realplksr": ("PLKSR.RealPLKSR", PLKSR),
    "realplksr_layer_norm": ("PLKSR.RealPLKSR", PLKSR | {"layer_norm": True, "use_ea": False}),
    **{
        f"realplksr_dysample_x{n}": ("PLKSR.RealPLKSR", PLKSR | {"dysample": True, "upscaling_factor": n})
        for n in (1, 3, 4)
    },
    "realcugan_x2": ("RealCUGAN.UpCunet2x", {}),
    "realcugan_x2_fast": ("RealCUGAN.UpCunet2x_fast", {}),
    "realcugan_x3_pro": ("RealCUGAN.UpCunet3x", {"pro": True}),
    "realcugan_x4_pro": ("RealCUGAN.UpCunet4x", {"pro": True}),
    "omnisr": ("OmniSR.OmniSR", {"num_feat": 16, "res_num": 2, "up_scale": 2}),
    "omnisr_plain": ("OmniSR.OmniSR", {"num_feat": 8, "block_num": 2, "pe": False, "bias": False}),
    "omnisr_window_4": ("OmniSR.OmniSR", {"num_feat": 8, "window_size": 4, "up_scale": 3}),
    "swinir": ("SwinIR.SwinIR", SWIN | {"upscale": 4, "upsampler": "pixelshuffle"}),
    "swinir_light": ("SwinIR.SwinIR", SWIN | {"upscale": 3, "upsampler": "pixelshuffledirect"}),
    "swinir_real": (
        "SwinIR.SwinIR",
        SWIN | {"upscale": 4, "upsampler": "nearest+conv", "resi_connection": "3conv"},
    ),
    "swinir_jpeg": ("SwinIR.SwinIR", SWIN | {"in_chans": 1, "window_size": 7, "img_size": 126}),
    "hat": ("HAT.HAT", HAT | {"upscale": 2, "window_size": 16}),
    "hat_x3": ("HAT.HAT", HAT | {"upscale": 3, "overlap_ratio": 0.25, "resi_connection": "identity"}),
    "dat": ("DAT.DAT", DAT),
    "dat_light": (
        "DAT.DAT",
        DAT | {"split_size": [8, 2], "upsampler": "pixelshuffledirect", "resi_connection": "3conv"},
    ),
    "drunet": ("DRUNet.DRUNet", {"in_nc": 4, "out_nc": 3, "nc": [8, 12, 16, 24], "nb": 2}),
    "drunet_grey": ("DRUNet.DRUNet", {"in_nc": 2, "out_nc": 1, "nc": [4, 8, 8, 8], "nb": 2}),
    "nafnet": ("NAFNet.NAFNet", {"width": 8, "enc_blk_nums": [1, 2, 1], "dec_blk_nums": [2, 1, 1]}),
}


def seeded_weights(variant):
    """Returns a state dict in which no tensor has its initial value, since that could hide a mistake."""
    torch.manual_seed(0)
    path, options = VARIANTS[variant]
    net = from_spandrel(path, options, {})(False).eval().requires_grad_(False)
    for name, tensor in net.state_dict().items():
        if name.endswith(("running_var", "temperature")):
            tensor.uniform_(0.5, 3)
        elif name.endswith(("bias_table", "rel_pos_bias.weight")):
            tensor.normal_()
        elif name.endswith(("weight", "bias", "beta", "gamma", "running_mean")):
            tensor += torch.randn_like(tensor) * 0.1
    layers = torch.nn.Conv2d | torch.nn.ConvTranspose2d | torch.nn.Linear
    hooks = [each.register_forward_hook(rescale) for each in net.modules() if isinstance(each, layers)]
    channels = next((options[key] for key in ("in_nc", "in_chans", "num_in_ch") if key in options), 3)
    # SPAN runs its separate branches only in training.
    net.train(path.startswith("SPAN"))(
        torch.rand(1, channels // options.get("shuffle_factor", 1) ** 2, 40, 40)
    )
    for hook in hooks:
        hook.remove()
    return net.state_dict()


def padded_like_spandrel(oracle, x):
    """Returns the result of the oracle's own call, but without its clamp to 0..1 and with any noise map."""
    height, width = x.shape[2:]
    right, below = oracle.size_requirements.get_padding(width, height)
    with torch.no_grad():
        result = oracle.model.eval()(torch.nn.functional.pad(x, (0, right, 0, below), "reflect"))
    return result[..., : height * oracle.scale, : width * oracle.scale].numpy()


@pytest.mark.parametrize("variant", VARIANTS)
def test_agreement_as_weights_and_as_converted(impasto, device, tmp_path, variant):
    file, converted = tmp_path / "a.pth", tmp_path / "a.onnx"
    torch.save({"params": seeded_weights(variant)}, file)
    oracle = spandrel.ModelLoader().load_from_file(file)
    channels = oracle.input_channels + (oracle.architecture.id == "DRUNet")
    for batch, height, width in ((1, 48, 40), (2, 45, 42)):
        x = torch.rand(batch, channels, height, width)
        expected = [padded_like_spandrel(oracle, x)]
        outputs = impasto.eval(file, {"input": x.numpy()}, "--device", device, "--precision", "fp32")
        assert relative_error(outputs, expected) < BOUNDS["fp32"]

    impasto("convert", file, converted)
    onnx.checker.check_model(converted, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    outputs = onnxruntime.InferenceSession(converted, options).run(None, {"input": x.numpy()})
    assert relative_error(outputs, expected) < BOUNDS["fp32"]


@pytest.mark.parametrize("variant", ["compact", "realplksr", "drunet", "nafnet"])
def test_run_needs_no_option(impasto, tmp_path, variant):
    torch.save(seeded_weights(variant), tmp_path / "a.pth")
    pixels = noise(43, 37)
    Image.fromarray(pixels).save(tmp_path / "in.png")
    impasto("run", "a.pth", "in.png", "out.png", "--precision", "fp32", cwd=tmp_path)
    oracle = spandrel.ModelLoader().load_from_file(tmp_path / "a.pth")
    expected = oracle(torch.tensor(pixels).permute(2, 0, 1)[None] / 255)[0].permute(1, 2, 0).numpy() * 255
    assert np.abs(np.asarray(Image.open(tmp_path / "out.png")) - expected).max() < 0.6


@pytest.mark.parametrize("variant", ["swinir", "omnisr", "realcugan_x2", "dat"])
def test_a_picture_smaller_than_the_padding(impasto, tmp_path, variant):
    torch.save(seeded_weights(variant), tmp_path / "a.pth")
    Image.fromarray(noise(3, 1)).save(tmp_path / "in.png")
    impasto("run", "a.pth", "in.png", "out.png", cwd=tmp_path)
    width, height = Image.open(tmp_path / "out.png").size
    assert width == 3 * height > 3


@pytest.mark.parametrize(
    "names",
    [
        ("conv_first", r"body.\1.rdb\2.conv\3", "conv_body", "conv_up1", "conv_up2", "conv_hr", "conv_last"),
        (
            "conv_first",
            r"RRDB_trunk.\1.RDB\2.conv\3",
            "trunk_conv",
            "upconv1",
            "upconv2",
            "HRconv",
            "conv_last",
        ),
    ],
)
def test_newer_names_of_esrgan(impasto, tmp_path, names):
    old = ("0", r"1\.sub\.(\d)\.RDB(\d)\.conv(\d)\.0", r"1\.sub\.2", "3", "6", "8", "10")
    weights = renamed = seeded_weights("esrgan")
    for pattern, name in zip(old, names, strict=True):
        renamed = {re.sub(rf"^model\.{pattern}\.", f"{name}.", key): each for key, each in renamed.items()}
    torch.save(weights, tmp_path / "old.pth")
    torch.save(renamed, tmp_path / "new.pth")
    assert spandrel.ModelLoader().load_from_file(tmp_path / "new.pth").scale == 4
    inputs = {"input": np.random.default_rng(0).random((1, 3, 9, 7), np.float32)}
    results = [impasto.eval(tmp_path / name, inputs)[0] for name in ("old.pth", "new.pth")]
    np.testing.assert_array_equal(*results)

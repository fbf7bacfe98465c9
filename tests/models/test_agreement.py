"""Compares whole networks with ONNX Runtime's fp32 result, on every available device and precision."""

from functools import cache

import pytest

from bench.cases import corpus_case, corpus_entries, noise_case, relative_error
from bench.networks import NETWORKS

CORPUS_MODELS = [
    *("compact_x2", "span_x2", "espcn_x3", "espcn_x3_qdq"),
    *("style_ink", "style_mosaic", "style_starry"),
    *("lytnet", "sci", "tbefn", "uretinex"),
    *("deeplabv3", "mlsd", "ppocr_det", "selfie", "sinet"),
]


@pytest.fixture(
    scope="session",
    params=[
        "cpu-bf16",
        *(
            f"{device}-{precision}"
            for device in ("cpu", "cuda", "vulkan")
            for precision in ("fp32", "mixed", "fp16")
        ),
    ],
)
def target(request, impasto):
    device, precision = request.param.split("-")
    if device != "cpu":
        request.getfixturevalue(device)
    if precision == "bf16":
        result = impasto.attempt("info", "upscale2x", "--device", device, "--precision", precision)
        if "MB in bf16" not in result.stdout:
            assert result.returncode in (0, 1), result
            pytest.skip("this processor does not multiply in bf16")
    return device, precision


@pytest.fixture(scope="session")
def network_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("networks")
    yield cache(lambda name: NETWORKS[name].write(folder))
    for file in folder.iterdir():
        file.unlink()


@pytest.fixture
def check(impasto, target, record_property):
    device, precision = target

    def check_case(case):
        outputs = impasto.eval(case.model, case.inputs, "--device", device, "--precision", precision)
        error, bound = relative_error(outputs, case.expected()), case.bound(precision)
        record_property("figure", f"{device:<6} {precision:<5} {case.name:<13} {error:.1e} (bound {bound:g})")
        assert error <= bound

    return check_case


def test_every_corpus_model_is_listed(corpus):
    assert sorted(corpus_entries(corpus)) == sorted(CORPUS_MODELS)


@pytest.mark.parametrize("name", CORPUS_MODELS)
def test_corpus_model(name, corpus, check):
    check(corpus_case(corpus, corpus_entries(corpus)[name]))


@pytest.mark.parametrize("name", NETWORKS)
def test_reference_network(name, network_file, target, check):
    """Checks each reference network at the size at which it is benchmarked on the device."""
    network = NETWORKS[name]
    check(noise_case(network_file(name), network.cpu_size if target[0] == "cpu" else network.gpu_size))

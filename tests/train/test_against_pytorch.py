import pytest

from bench.training import Setup, TrainingComparison


@pytest.mark.parametrize("recipe", ["classify", "upscale", "pix2pix"])
def test_ten_steps_match(impasto, cpu_or_cuda, tmp_path, recipe):
    comparison = TrainingComparison(
        recipe, Setup(impasto.path.with_name("time_training"), cpu_or_cuda, batch=2), tmp_path
    )
    comparison.ours.communicate()
    errors = comparison.errors()
    assert errors.gradients < 5e-3
    assert errors.losses < 3e-3
    assert errors.weights < max(0.02, 2 * errors.own_weights)

import pytest

from bench.training import Setup, TrainingComparison


@pytest.mark.parametrize(("recipe", "side"), [("classify", 0), ("upscale", 0), ("pix2pix", 128)])
def test_ten_steps_match(impasto, cpu_or_cuda, tmp_path, recipe, side):
    setup = Setup(impasto.path.with_name("time_training"), cpu_or_cuda, batch=2, side=side)
    comparison = TrainingComparison(recipe, setup, tmp_path)
    comparison.ours.communicate()
    errors = comparison.errors()
    assert errors.gradients < 5e-3
    assert errors.losses < 3e-3
    assert errors.weights < max(0.02, 2 * errors.own_weights)

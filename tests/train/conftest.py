import pytest

from training_runs import blocks


@pytest.fixture
def photos(tmp_path):
    folder = tmp_path / "mes photos é"
    folder.mkdir()
    for seed in range(5):
        blocks(140, 120, seed).save(folder / f"{seed}.PNG")
    return folder

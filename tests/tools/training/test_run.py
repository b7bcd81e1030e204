import numpy as np

from edged.weights.arrays import WEIGHTS_DIRECTORY, load_arrays
from tests.support.processes import run_tools
from tests.support.training import skip_without_training_packages

skip_without_training_packages()


def get_trailing_shapes(arrays):
    return {key: array.shape[1:] for key, array in arrays.items()}


def test_fit_rebuilds_all_bundled_weights_and_resumes(speaker_directory, tmp_path):
    output_directory = tmp_path / "out"
    options = ("--out", output_directory, "--moods", "Mary*", "--speech-batches", 120, "--voice-batches", 2)
    run_tools("fit", speaker_directory, *options)
    for path in WEIGHTS_DIRECTORY.glob("*.npz"):
        trained = load_arrays(output_directory / path.name)
        assert get_trailing_shapes(trained) == get_trailing_shapes(load_arrays(path))
        assert all(np.isfinite(array).all() for array in trained.values())

    encoder_path, vad_path = output_directory / "voice.npz", output_directory / "speech.npz"
    expected_stem, vad_mtime_ns = load_arrays(encoder_path)["stem"], vad_path.stat().st_mtime_ns
    encoder_path.unlink()
    (output_directory / "checkpoints" / "voice.npz").unlink()
    run_tools("fit", speaker_directory, *options)
    assert vad_path.stat().st_mtime_ns == vad_mtime_ns  # the finished stage was skipped
    np.testing.assert_array_equal(load_arrays(encoder_path)["stem"], expected_stem)

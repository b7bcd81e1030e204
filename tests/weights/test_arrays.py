from edged.weights import arrays


def test_bundled_weights_are_under_3_mb():
    assert 1e6 < sum(path.stat().st_size for path in arrays.WEIGHTS_DIRECTORY.glob("*.npz")) < 3e6

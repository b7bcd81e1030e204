from matplotlib.image import imread

from tests.support.audio import get_clip_path
from tests.support.processes import run_tools


def test_plot_draws_every_figure(speaker_directory, tmp_path):
    run_tools("plot", get_clip_path("john-1"), "--speakers", speaker_directory, "--out", tmp_path / "plots")
    assert {path.stem for path in (tmp_path / "plots").iterdir() if imread(path).std() > 0.05} == {
        *("waveform", "frames", "spectrum", "filter-banks", "mfcc"),
        *("codewords", "objective", "distortion", "far-frr", "det"),
    }

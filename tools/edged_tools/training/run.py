"""Loads the training corpus, and runs the stages that build the bundled weight files."""

import logging
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import numpy as np

from edged.audio import RATE_HZ, FloatArray
from edged.audio.directories import find_audio_files
from edged.errors import EdgedError, import_extra
from edged.system.files import write_atomically
from edged.weights.arrays import NamedArrays, load_arrays
from edged_tools.data.corpus import Corpus, shorten_pauses
from edged_tools.data.dataset import Recordings, read_audio_files
from edged_tools.data.speaker_directories import find_speaker_files

log = logging.getLogger(__name__)


def _is_held_out(name: str, hold_out_globs: Sequence[str]) -> bool:
    return any(fnmatch(name, pattern) for pattern in hold_out_globs)


def load_audio_directory(directory: Path | None, hold_out_globs: Sequence[str]) -> list[FloatArray]:
    """Returns the 16 kHz samples of each audio file in `directory` whose name matches none of `hold_out_globs`."""
    if directory and not directory.is_dir():
        raise EdgedError(f"{directory} is not a directory")
    paths = find_audio_files(directory) if directory else []
    return [
        samples
        for _, samples in read_audio_files([path for path in paths if not _is_held_out(path.name, hold_out_globs)])
    ]


def load_corpus(
    speakers_directory: Path, noise_directory: Path | None, rir_directory: Path | None, hold_out_globs: Sequence[str]
) -> Corpus:
    """Returns the corpus in these directories, without the speakers, noises and RIRs that match `hold_out_globs`."""
    speaker_by_path = {
        path: name
        for name, paths in find_speaker_files(speakers_directory).items()
        if not _is_held_out(name, hold_out_globs)
        for path in paths
    }
    recordings_by_speaker: dict[str, list[np.ndarray]] = {}
    for path, samples in read_audio_files(list(speaker_by_path)):
        if len(samples) >= RATE_HZ // 2 and samples.any():
            recording = shorten_pauses(samples).astype(np.float16)
            recordings_by_speaker.setdefault(speaker_by_path[path], []).append(recording)
    if (speaker_count := len(recordings_by_speaker)) < 2:
        raise EdgedError(
            f"{speakers_directory} needs at least two speakers, and hundreds for a useful network; got {speaker_count}"
        )
    speaker_audio = [np.concatenate(recordings) for recordings in recordings_by_speaker.values()]
    noises, rirs = (
        load_audio_directory(noise_directory, hold_out_globs),
        load_audio_directory(rir_directory, hold_out_globs),
    )
    return Corpus(speaker_audio, noises, rirs)


def _to_float16(arrays: NamedArrays) -> Mapping[str, Any]:
    return {key: array.astype(np.float16) for key, array in arrays.items()}


def build_all_weights(
    get_corpus: Callable[[], Corpus],
    wccn_set: Recordings,
    output_directory: Path,
    vad_batch_count: int,
    encoder_batch_count: int,
    bfloat16: bool,
) -> None:
    """Writes every bundled .npz file to `output_directory`. An empty `wccn_set` disables WCCN.

    A stage whose file exists is skipped without calling `get_corpus`, and a network resumes from its checkpoint.
    """
    torch = import_extra("torch", "fit")
    from edged_tools.training.cohorts import build_cepstral_cohort, build_embedding_cohort
    from edged_tools.training.encoder import train_encoder
    from edged_tools.training.loop import TrainingConfig
    from edged_tools.training.vad import train_vad
    from edged_tools.training.wccn import apply_wccn

    torch.set_flush_denormal(True)
    (output_directory / "checkpoints").mkdir(parents=True, exist_ok=True)

    def run_stage(name: str, build: Callable[[np.random.Generator], Mapping[str, Any]], seed: int = 0) -> NamedArrays:
        path = output_directory / f"{name}.npz"
        if not path.exists():
            log.info("fitting %s", path)
            torch.manual_seed(seed)
            arrays = build(np.random.default_rng(seed))
            with write_atomically(path) as file:
                np.savez_compressed(file, **arrays)
            path.chmod(0o644)
        return load_arrays(path)

    def run_training_stage(
        name: str, train: Callable[[Corpus, TrainingConfig, Path, np.random.Generator], NamedArrays], batch_count: int
    ) -> NamedArrays:
        checkpoint_path = output_directory / "checkpoints" / f"{Path(name).name}.pt"
        config = TrainingConfig(batch_count, bfloat16)
        # A resumed run needs a new seed, or it would sample the same clips again.
        seed = checkpoint_path.stat().st_mtime_ns if checkpoint_path.exists() else 0
        return run_stage(name, lambda rng: _to_float16(train(get_corpus(), config, checkpoint_path, rng)), seed)

    # speech.npz holds the VAD, and voice.npz the speaker encoder.
    vad = run_training_stage("speech", train_vad, vad_batch_count)
    run_stage("cepstral-16000", lambda rng: build_cepstral_cohort(get_corpus(), 16_000, vad, rng))
    run_stage("cepstral-8000", lambda rng: build_cepstral_cohort(get_corpus(), 8_000, vad, rng))

    def build_encoder(_rng: np.random.Generator) -> Mapping[str, Any]:
        raw_encoder = run_training_stage("checkpoints/voice", train_encoder, encoder_batch_count)
        return _to_float16(apply_wccn(raw_encoder, vad, [*wccn_set.values()]) if wccn_set else raw_encoder)

    encoder = run_stage("voice", build_encoder)
    run_stage("cohort", lambda rng: build_embedding_cohort(get_corpus(), encoder, vad, rng))

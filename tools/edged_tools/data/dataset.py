"""Datasets of enrollment and test audio, with no recording in both sets. All audio is mono at `RATE_HZ`."""

import hashlib
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edged.audio import RATE_HZ, FloatArray
from edged.audio.augmentation import add_noise, reverberate
from edged.audio.files import read_file
from edged.errors import EdgedError
from edged_tools.data.corpus import sample_excerpt
from edged_tools.data.speaker_directories import find_speaker_files
from edged_tools.progress import map_in_parallel

log = logging.getLogger(__name__)

Recordings = dict[str, list[FloatArray]]  # by speaker name; each recording has shape (samples,)
Transform = Callable[[FloatArray], FloatArray]


class ClipOrigin(NamedTuple):
    """The files that a clip was cut from or joined of, and its start in the first one."""

    paths: tuple[Path, ...]
    start_s: float


@dataclass(frozen=True, slots=True)
class Dataset:
    """Enrollment recordings and test clips. A speaker who is only in `test` is an impostor in every trial."""

    enroll: Recordings
    test: Recordings
    test_origins: Sequence[ClipOrigin] = ()  # of all test clips in order; only `load_dataset` sets it

    def select_fold(self, fold: int) -> Dataset:
        """Returns every second speaker in name order, starting at index `fold` (0 or 1)."""
        names = sorted(self.enroll.keys() | self.test.keys())[fold::2]
        enroll, test = ({name: split[name] for name in names if name in split} for split in (self.enroll, self.test))
        return Dataset(enroll, test)

    def transform_test(self, transform: Transform) -> Dataset:
        """Returns a dataset with `transform` applied to each test clip."""
        return Dataset(self.enroll, _transform_recordings(self.test, transform))

    def transform_all(self, transform: Transform) -> Dataset:
        """Returns a dataset with `transform` applied to each enrollment recording and then to each test clip."""
        return Dataset(_transform_recordings(self.enroll, transform), _transform_recordings(self.test, transform))


def _transform_recordings(recordings: Recordings, transform: Transform) -> Recordings:
    return {name: list(map(transform, clips)) for name, clips in recordings.items()}


def _try_read_file(path: Path) -> FloatArray | str:
    try:
        return read_file(path)
    except EdgedError as error:
        return str(error)


def read_audio_files(paths: Sequence[Path]) -> Iterator[tuple[Path, FloatArray]]:
    """Decodes `paths` in parallel and yields (path, samples) in order. An unreadable file is logged and skipped."""
    for path, result in zip(paths, map_in_parallel(_try_read_file, paths, "Reading"), strict=True):
        if isinstance(result, str):
            log.warning("%s", result)
        else:
            yield path, result


def read_speakers(directory: Path, seen_digests: set[bytes] | None = None, patterns: Sequence[str] = ()) -> Recordings:
    """Returns the recordings of the speakers in `directory` whose names match a glob in `patterns` (default: all).

    A recording is skipped if the SHA-256 of its samples is in `seen_digests`, and is added to that set otherwise.
    """
    speakers = _read_speaker_files(directory, set() if seen_digests is None else seen_digests, patterns)
    return {name: [samples for _, samples in files] for name, files in speakers.items()}


def _read_speaker_files(
    directory: Path, seen_digests: set[bytes], patterns: Sequence[str]
) -> dict[str, list[tuple[Path, FloatArray]]]:
    speaker_by_path = {
        path: name
        for name, paths in find_speaker_files(directory).items()
        if any(fnmatch(name, pattern) for pattern in patterns or ["*"])
        for path in paths
    }
    if not speaker_by_path:
        raise EdgedError(f"no speaker in {directory} matches {' or '.join(patterns)}")
    recordings: dict[str, list[tuple[Path, FloatArray]]] = {}
    for path, samples in read_audio_files(list(speaker_by_path)):
        digest = hashlib.sha256(samples.data).digest()
        if digest in seen_digests:
            log.warning("%s is skipped: it is a copy of another recording", path)
        else:
            seen_digests.add(digest)
            recordings.setdefault(speaker_by_path[path], []).append((path, samples))
    return recordings


def _truncate_recordings(recordings: list[FloatArray], total_s: float | None) -> list[FloatArray]:
    if total_s is None:
        return recordings
    starts = np.cumsum([0, *map(len, recordings)])
    limit = round(total_s * RATE_HZ)
    return [samples[: limit - start] for samples, start in zip(recordings, starts, strict=False) if start < limit]


def cut_clips(recordings: list[FloatArray], duration_s: float | None) -> list[FloatArray]:
    """Returns clips of exactly `duration_s`, or `recordings` if it is None.

    Longer recordings are cut and shorter ones are concatenated. The remainder after a cut is discarded.
    """
    return [clip for clip, _, _ in _iterate_clips(recordings, duration_s)]


def _iterate_clips(recordings: list[FloatArray], duration_s: float | None) -> Iterator[tuple[FloatArray, slice, int]]:
    """Yields each clip of `cut_clips`, the slice of `recordings` that it is from, and its offset in the first one."""
    first_index, buffered = 0, np.empty(0, np.float32)
    for index, samples in enumerate(recordings):
        if duration_s is None:
            yield samples, slice(index, index + 1), 0
            continue
        clip_size, joined_size, buffered = (
            round(duration_s * RATE_HZ),
            len(buffered),
            np.concatenate([buffered, samples]),
        )
        for start in range(0, len(buffered) - clip_size + 1, clip_size):
            sources = slice(index if start else first_index, index + 1)
            yield buffered[start : start + clip_size], sources, max(0, start - joined_size)
        if len(buffered) >= clip_size:
            first_index, buffered = index + 1, buffered[:0]


def create_center_crop(duration_s: float) -> Transform:
    """Returns a transform that keeps at most the central `duration_s` of a clip."""
    sample_count = round(duration_s * RATE_HZ)
    return lambda samples: samples[max(0, len(samples) - sample_count) // 2 :][:sample_count]


def load_dataset(
    directory: Path,
    test_directory: Path | None,
    enroll_s: float | None,
    test_s: float | None,
    patterns: Sequence[str] = (),
) -> Dataset:
    """Returns up to `enroll_s` of enrollment audio for each speaker who matches `patterns`, and clips of `test_s`.

    Without `test_directory`, each speaker's first files are for enrollment (half of them if `enroll_s` is None) and
    the remaining files are for testing.
    """
    seen_digests: set[bytes] = set()
    files = _read_speaker_files(directory, seen_digests, patterns)
    speakers = {name: [samples for _, samples in items] for name, items in files.items()}
    enroll = {name: _truncate_recordings(recordings, enroll_s) for name, recordings in speakers.items()}
    if test_directory:
        test_files = _read_speaker_files(test_directory, seen_digests, patterns)
    else:
        if enroll_s is None:
            enroll = {name: recordings[: (len(recordings) + 1) // 2] for name, recordings in speakers.items()}
        test_files = {name: files[name][len(recordings) :] for name, recordings in enroll.items()}
    test, origins = Recordings(), []
    for name, items in test_files.items():
        for clip, sources, offset in _iterate_clips([samples for _, samples in items], test_s):
            test.setdefault(name, []).append(clip)
            origins.append(ClipOrigin(tuple(path for path, _ in items[sources]), offset / RATE_HZ))
    if not test.keys() & enroll.keys():
        raise EdgedError(
            f"no enrolled speaker has speech left to test in {test_directory or directory}; "
            "each needs recordings that are not used to enroll"
        )
    return Dataset(enroll, test, origins)


def create_room_transform(
    rng: np.random.Generator, rir: FloatArray | None, noise: FloatArray | None, snr_db: float
) -> Transform:
    """Returns a transform that convolves with `rir` and adds a random excerpt of `noise` at `snr_db`, if given."""

    def apply_transform(samples: FloatArray) -> FloatArray:
        samples = samples if rir is None else reverberate(samples, rir)
        return samples if noise is None else add_noise(samples, sample_excerpt(rng, noise, len(samples)), snr_db)

    return apply_transform


def apply_room(dataset: Dataset, rir_path: Path | None, noise_path: Path | None, snr_db: float) -> Dataset:
    """Returns `dataset`, enrollment included, with one room impulse response (RIR) and one noise at `snr_db`."""
    rir, noise = (read_file(path) if path else None for path in (rir_path, noise_path))
    return dataset.transform_all(create_room_transform(np.random.default_rng(0), rir, noise, snr_db))

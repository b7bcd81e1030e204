"""Trial lists in VoxCeleb's and Kaldi's formats, the audio files that their ids stand for, and Kaldi's score format."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from edged.audio.directories import find_audio_files
from edged.errors import EdgedError
from edged.system.files import read_text_file

VOXCELEB_LABELS, KALDI_LABELS = {"1": True, "0": False}, {"target": True, "nontarget": False}
VOXCELEB_SYNTAX, KALDI_SYNTAX = "`1|0 FILE FILE` (VoxCeleb)", "`ID ID target|nontarget` (Kaldi)"
MAX_QUOTED_LENGTH = 200


class Trial(NamedTuple):
    """One line of a trial list. `is_target` says that both ids have the same speaker."""

    enroll_id: str
    test_id: str
    is_target: bool
    line_number: int


def _read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yields the number and the stripped text of each line that is not blank."""
    lines = read_text_file(path).split("\n")
    return ((number, line.strip()) for number, line in enumerate(lines, 1) if line.strip())


def _parse_trial(line: str, line_number: int, is_kaldi: bool) -> Trial | None:
    match line.split():
        case [enroll_id, test_id, label] if is_kaldi and label.lower() in KALDI_LABELS:
            return Trial(enroll_id, test_id, KALDI_LABELS[label.lower()], line_number)
        case [label, enroll_id, test_id] if not is_kaldi and label in VOXCELEB_LABELS:
            return Trial(enroll_id, test_id, VOXCELEB_LABELS[label], line_number)
    return None


def read_trials(path: Path) -> list[Trial]:
    """Returns the trials in `path`, whose first line sets the format.

    Raises `EdgedError` for a malformed line, for a pair with both labels, and unless both labels occur.
    """
    trials, trials_by_pair, is_kaldi = list[Trial](), dict[tuple[str, str], Trial](), False
    for number, line in _read_lines(path):
        is_kaldi = is_kaldi if trials else line.split()[-1].lower() in KALDI_LABELS
        if not (trial := _parse_trial(line, number, is_kaldi)):
            syntax = (
                (KALDI_SYNTAX if is_kaldi else VOXCELEB_SYNTAX) if trials else f"{VOXCELEB_SYNTAX} or {KALDI_SYNTAX}"
            )
            cause = f"expected three fields separated by spaces, {syntax}, got {line[:MAX_QUOTED_LENGTH]!r}"
            raise EdgedError(f"{path}, line {number}: {cause}")
        if (earlier := trials_by_pair.setdefault(trial[:2], trial)).is_target != trial.is_target:
            raise EdgedError(f"{path}, line {number}: line {earlier.line_number} gives the same pair the other label")
        trials.append(trial)
    if (target_count := sum(trial.is_target for trial in trials)) in (0, len(trials)):
        counts = f"{target_count} and {len(trials) - target_count}"
        raise EdgedError(f"{path} must have both target and non-target trials, got {counts}")
    return trials


def read_kaldi_table(path: Path) -> dict[str, str]:
    """Returns the rest of each line of `path` by its first field, as in `wav.scp` and `spk2utt`."""
    table: dict[str, str] = {}
    for number, line in _read_lines(path):
        key, *value = line.split(maxsplit=1)
        if not value:
            raise EdgedError(f"{path}, line {number}: expected an id and a value, got {line[:MAX_QUOTED_LENGTH]!r}")
        if table.setdefault(key, value[0]) != value[0]:
            raise EdgedError(f"{path}, line {number}: the id {key!r} already has another value")
    return table


class AudioIndex:
    """Finds the audio of an id in `directory`, through its `wav.scp` if it has one.

    `utterances_by_speaker`, from Kaldi's `spk2utt`, gives the utterance ids that an enrollment id stands for.
    """

    def __init__(self, directory: Path, utterances_by_speaker: dict[str, str]) -> None:
        if not directory.is_dir():
            raise EdgedError(f"{directory} is not a directory")
        self._directory, self._utterances_by_speaker = directory, utterances_by_speaker
        self._scp_path = directory / "wav.scp"
        self._scp_entries = read_kaldi_table(self._scp_path) if self._scp_path.exists() else {}
        self._paths_by_id: dict[str, Path] = {}

    def find_enrollment_files(self, enroll_id: str) -> tuple[Path, ...]:
        """Returns the files of the speaker `enroll_id`, or else the file of that utterance."""
        return tuple(map(self.find_file, self._utterances_by_speaker.get(enroll_id, enroll_id).split()))

    def find_file(self, utterance_id: str) -> Path:
        """Returns the resolved path of `utterance_id`. Raises `EdgedError` unless exactly one file fits it."""
        if utterance_id not in self._paths_by_id:
            self._paths_by_id[utterance_id] = self._look_up_file(utterance_id).resolve()
        return self._paths_by_id[utterance_id]

    def _look_up_file(self, utterance_id: str) -> Path:
        if entry := self._scp_entries.get(utterance_id):
            return self._find_scp_file(utterance_id, entry)
        if os.path.isfile(path := self._directory / utterance_id):
            return path
        match self._paths_by_alias.get(utterance_id, []):
            case [path]:
                return path
            case [first, second, *_]:
                raise EdgedError(f"{utterance_id!r} could be {first} or {second}; give its path, or add a wav.scp")
        raise EdgedError(f"{utterance_id!r} is neither an audio file in {self._directory} nor an id in its wav.scp")

    def _find_scp_file(self, utterance_id: str, entry: str) -> Path:
        if entry.endswith("|"):
            raise EdgedError(f"{self._scp_path} gives a command for {utterance_id!r}, which is never run; give a file")
        for path in (self._directory / entry, Path(entry)):  # Kaldi's recipes are relative to the working directory
            if os.path.isfile(path):
                return path
        raise EdgedError(f"{self._scp_path} gives {entry!r} for {utterance_id!r}, which is not a file")

    @cached_property
    def _paths_by_alias(self) -> dict[str, list[Path]]:
        """An alias lacks the suffix: the relative path, that with `-` for `/` as in Kaldi's recipes, or the name."""
        paths_by_alias: dict[str, list[Path]] = {}
        for path in find_audio_files(self._directory):
            parts = path.relative_to(self._directory).with_suffix("").parts
            for alias in {"/".join(parts), "-".join(parts), parts[-1]}:
                paths_by_alias.setdefault(alias, []).append(path)
        return paths_by_alias


def find_trial_files(trials: Iterable[Trial], index: AudioIndex, label: str) -> list[tuple[tuple[Path, ...], Path]]:
    """Returns the enrollment files and the test file of each trial. `label` names the list in errors."""
    files = []
    for trial in trials:
        try:
            files.append((index.find_enrollment_files(trial.enroll_id), index.find_file(trial.test_id)))
        except EdgedError as error:
            raise EdgedError(f"{label}, line {trial.line_number}: {error}") from error
    return files


def format_scores(trials: Sequence[Trial], scores: Iterable[float]) -> str:
    """Returns a line `ID ID SCORE` for each trial. Nine digits reproduce a float32 score exactly."""
    return "".join(
        f"{trial.enroll_id} {trial.test_id} {score:.9g}\n" for trial, score in zip(trials, scores, strict=True)
    )

"""`edged-tools evaluate-diarization`: the diarization error rate (DER) against an RTTM file, by pyannote.metrics."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from edged.diarization.formats import SpeakerSegment, get_rttm_file_id
from edged.errors import EdgedError, import_extra
from edged.household import Household
from edged_tools.progress import track_progress

Segments = Sequence[SpeakerSegment]

RTTM_SYNTAX = "SPEAKER FILE CHANNEL START DURATION <NA> <NA> NAME, with times in seconds and no space in NAME"
OTHER_RTTM_TYPES = "SEGMENT NOSCORE NO_RT_METADATA LEXEME NON-LEX NON-SPEECH FILLER EDIT IP SU CB A/P SPKR-INFO".split()
_OPTIONAL_FIELD_PATTERN = re.compile(r"<NA>|NA|[-+.\de]*\d\*?", re.IGNORECASE)  # a confidence or a look-ahead time


@dataclass(frozen=True, slots=True)
class DiarizationResults:
    """Errors as percentages of the reference speech, pooled over files. The field names are `--json` keys."""

    file_count: int
    speech_s: float
    der_percent: float
    missed_percent: float
    false_alarm_percent: float
    confusion_percent: float
    correct_count_percent: float  # of the files: those in which the number of speakers is right


def _parse_speaker_line(fields: Sequence[str]) -> SpeakerSegment:
    """Raises `ValueError` unless `fields` are those of a SPEAKER line. The two after the name are optional."""
    line_type, _, _, start, duration, _, _, label, *optional_fields = fields
    start_s, duration_s = float(start), float(duration)
    has_valid_times = start_s >= 0 and duration_s >= 0 and math.isfinite(start_s + duration_s)
    # Any other text after the name is the rest of a name with spaces, which could merge two speakers.
    has_whole_name = len(optional_fields) <= 2 and all(map(_OPTIONAL_FIELD_PATTERN.fullmatch, optional_fields))
    if not (line_type.upper() == "SPEAKER" and has_valid_times and has_whole_name):
        raise ValueError
    return SpeakerSegment(start_s, start_s + duration_s, label)


def read_rttm(path: Path) -> dict[str, list[SpeakerSegment]]:
    """Returns the SPEAKER lines of the RTTM file `path`, by file id. Raises `EdgedError` for an unknown line."""
    try:
        lines = path.read_text("utf-8-sig", errors="backslashreplace").splitlines()
    except OSError as error:
        raise EdgedError(f"{path}: {error.strerror}") from error
    segments = defaultdict(list)
    for number, fields in enumerate(map(str.split, lines), 1):
        if fields and not fields[0].startswith((";", "#")) and fields[0].upper() not in OTHER_RTTM_TYPES:
            try:
                segment = _parse_speaker_line(fields)
            except ValueError as error:
                raise EdgedError(f"{path}, line {number}: expected {RTTM_SYNTAX}, got {fields!r:.200}") from error
            segments[fields[1]].append(segment)
    return dict(segments)


def load_references(reference_path: Path, audio_paths: Sequence[str]) -> list[Segments]:
    """Returns the segments that the RTTM file at `reference_path` has for each of `audio_paths`."""
    references, file_ids = read_rttm(reference_path), list(map(get_rttm_file_id, audio_paths))
    if missing := [file_id for file_id in file_ids if file_id not in references]:
        raise EdgedError(f"{reference_path} has no SPEAKER line with the file id {missing[0]!r}")
    return [references[file_id] for file_id in file_ids]


class DiarizationScorer:
    """Accumulates the errors of several files. `collar_s` is the whole width that is skipped around each boundary."""

    def __init__(self, collar_s: float) -> None:
        self._core = import_extra("pyannote.core", "tools")
        self._metric = import_extra("pyannote.metrics.diarization", "tools").DiarizationErrorRate(collar=collar_s)
        self._is_count_correct: list[bool] = []

    def add_file(self, reference: Segments, hypothesis: Segments) -> None:
        """Scores `hypothesis` under the best mapping of its labels to those of `reference`."""
        core, annotations = self._core, [self._core.Annotation(), self._core.Annotation()]
        for annotation, segments in zip(annotations, (reference, hypothesis), strict=True):
            for track, segment in enumerate(segments):
                annotation[core.Segment(segment.start_s, segment.end_s), track] = segment.label
        end_s = max(segment.end_s for segment in (*reference, *hypothesis))
        self._metric(*annotations, uem=core.Timeline([core.Segment(0, end_s)]))
        self._is_count_correct.append(len(annotations[0].labels()) == len(annotations[1].labels()))

    def compute_results(self) -> DiarizationResults:
        """Returns the totals of all files so far."""
        if not (speech_s := self._metric["total"]):
            raise EdgedError("the reference has no speech outside the collars")
        errors = [100 * self._metric[key] / speech_s for key in ("missed detection", "false alarm", "confusion")]
        file_count = len(self._is_count_correct)
        correct_count_percent = 100 * sum(self._is_count_correct) / file_count
        return DiarizationResults(
            file_count, speech_s, sum(errors), errors[0], errors[1], errors[2], correct_count_percent
        )


def measure_diarization(
    household: Household, reference_path: Path, audio_paths: Sequence[str], collar_s: float, use_speaker_count: bool
) -> DiarizationResults:
    """Diarizes each of `audio_paths`. With `use_speaker_count`, the diarizer is given the reference's count."""
    references, scorer = load_references(reference_path, audio_paths), DiarizationScorer(collar_s)
    for path, reference in zip(track_progress(audio_paths, "Diarizing"), references, strict=True):
        speaker_count = len({segment.label for segment in reference}) if use_speaker_count else None
        scorer.add_file(reference, household.diarize_audio(path, speaker_count=speaker_count))
    return scorer.compute_results()

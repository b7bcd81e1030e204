"""The result of `Household.diarize_audio`, and its output formats: RTTM, SubRip (SRT), WebVTT and JSON."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import PurePath

from edged.system.terminal import sanitize_text

# SRT has no escapes. A word joiner, which is invisible, goes wherever a player would otherwise find an HTML tag, an
# entity, an SSA override or the arrow of a timing line.
_SRT_MARKUP = re.compile(r"[<{\\]|&(?=#?\w+;)|--(?=>)")
_WORD_JOINER = "\u2060"


@dataclass(frozen=True, slots=True)
class SpeakerSegment:
    """One speaker's turn. `label` is `speaker` if that is an enrolled name, and otherwise "speaker_N"."""

    start_s: float
    end_s: float
    label: str
    speaker: str | None = None


def _flatten_text(text: str) -> str:
    """Returns `text` on one line, without control characters."""
    return sanitize_text(" ".join(text.split()))


def _format_rttm_field(text: str) -> str:
    """Replaces spaces, which separate fields, and a leading quotation mark, which CSV readers would try to pair."""
    return re.sub(r' |^"|^$', "_", _flatten_text(text))


def get_rttm_file_id(path: str) -> str:
    """Returns the name by which RTTM refers to the audio file at `path`."""
    return _format_rttm_field(PurePath(path).stem)


def format_rttm(segments: Sequence[SpeakerSegment], path: str) -> str:
    """Returns a SPEAKER line for each segment. Labels that would become equal get trailing underscores."""
    fields: dict[str, str] = {}
    for label in dict.fromkeys(segment.label for segment in segments):
        field = _format_rttm_field(label)
        while field in fields.values():
            field += "_"
        fields[label] = field
    prefix = f"SPEAKER {get_rttm_file_id(path)} 1"
    return "".join(
        f"{prefix} {item.start_s:.3f} {item.end_s - item.start_s:.3f} <NA> <NA> {fields[item.label]} <NA> <NA>\n"
        for item in segments
    )


def _format_timing(segment: SpeakerSegment, decimal_mark: str) -> str:
    times_ms = (round(1000 * segment.start_s), round(1000 * segment.end_s))
    return " --> ".join(
        f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02}{decimal_mark}{ms % 1000:03}"
        for ms in times_ms
    )


def format_srt(segments: Sequence[SpeakerSegment], path: str) -> str:
    """Returns a numbered cue for each segment, with its label as the text."""
    labels = (_SRT_MARKUP.sub(rf"\g<0>{_WORD_JOINER}", _flatten_text(segment.label)) for segment in segments)
    cues = enumerate(zip(segments, labels, strict=True), 1)
    return "".join(f"{number}\n{_format_timing(segment, ',')}\n{label}\n\n" for number, (segment, label) in cues)


def format_vtt(segments: Sequence[SpeakerSegment], path: str) -> str:
    """Returns a cue for each segment, with its label as the text."""
    import html  # imported lazily to save memory: the daemon imports this module, and writes no subtitles

    cues = (f"{_format_timing(item, '.')}\n{html.escape(_flatten_text(item.label), quote=False)}" for item in segments)
    return "".join(f"{block}\n\n" for block in ("WEBVTT", *cues))


def format_json(segments: Sequence[SpeakerSegment], path: str) -> str:
    """Returns one line: an object with `file` and `segments`."""
    return json.dumps({"file": path, "segments": list(map(asdict, segments))}, ensure_ascii=False) + "\n"


# By the value of `--format`. Each takes the segments and the path of their audio file.
FORMATTERS: dict[str, Callable[[Sequence[SpeakerSegment], str], str]] = {
    "rttm": format_rttm,
    "srt": format_srt,
    "vtt": format_vtt,
    "json": format_json,
}

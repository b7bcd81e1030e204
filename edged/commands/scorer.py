"""One identification decision for a whole speech-to-text request, pooled over all its speech segments."""

from edged.audio import FloatArray
from edged.config.settings import Settings
from edged.events import Decision, Sound, Word
from edged.features.levels import power_to_db
from edged.scoring.commands import identify_segments, pool_evidence
from edged.scoring.decisions import Identification, Reason
from edged.scoring.evidence import create_empty_evidence
from edged.scoring.gallery import Gallery
from edged.sources.base import NO_SAMPLES
from edged.stream import Stream


def create_empty_decision(gallery: Gallery, reason: Reason) -> Decision:
    """Returns a final decision with `reason`, no speaker and no speech."""
    identification, evidence = Identification(None, reason), create_empty_evidence(gallery)
    measurements = {"start_s": 0.0, "end_s": 0.0, "level_dbfs": power_to_db(0), "snr_db": 0.0}
    return Decision.from_identification(identification, evidence=evidence, utterance="", final=True, **measurements)


class RequestScorer:
    """Scores one request's audio as it arrives. It uses `gallery` throughout, so that all segments can be pooled."""

    def __init__(self, gallery: Gallery, settings: Settings) -> None:
        self._gallery, self._stream = gallery, Stream(lambda: gallery, settings)
        self._segments: list[Decision | Word] = []

    def push(self, samples: FloatArray) -> None:
        """Processes the next `samples` (16 kHz mono)."""
        self._process_sound(Sound(samples))

    def finish(self) -> Decision:
        """Ends the audio and returns the request's decision. Its level and SNR are those of the longest segment."""
        self._process_sound(Sound(NO_SAMPLES, discontinuity=True))
        if not self._segments:
            return create_empty_decision(self._gallery, "no_speech")
        evidence = [segment.evidence for segment in self._segments]
        longest = max(self._segments, key=lambda segment: segment.evidence.speech_s)
        pooled = pool_evidence(evidence)
        return Decision.from_identification(
            identify_segments(evidence, pooled),
            evidence=pooled,
            utterance="",
            final=True,
            start_s=self._segments[0].start_s,
            end_s=self._segments[-1].end_s,
            level_dbfs=longest.level_dbfs,
            snr_db=longest.snr_db,
            cepstra=longest.cepstra if isinstance(longest, Decision) else None,
        )

    def _process_sound(self, sound: Sound) -> None:
        for event in self._stream.send(sound):
            if isinstance(event, Word) or (isinstance(event, Decision) and event.final):
                self._segments.append(event)

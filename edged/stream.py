"""The online pipeline for one audio stream: VAD, identification, claim verification and enrollment recording."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from edged import events
from edged.adaptation.adapter import Adapter
from edged.adaptation.scoring import sample_adaptation_cepstra
from edged.audio import RATE_HZ
from edged.audio.convert import ArrayConverter
from edged.config.settings import Settings
from edged.enrollment.live import BUSY_MESSAGE, CANCELLED_MESSAGE, EnrollmentRecorder
from edged.errors import EdgedError
from edged.events import Decision, Enrolling, Event, LastSpeaker, Sound
from edged.features.frontend import Chunk
from edged.features.levels import measure_level_and_snr_db
from edged.messages import Message
from edged.recognition.accumulator import ScoreAccumulator, Utterance
from edged.recognition.claims import ClaimVerifier, ScoredSegment, SpeechActivity
from edged.scoring.evidence import Evidence
from edged.scoring.gallery import Gallery
from edged.scoring.segments import SegmentBuffer
from edged.sources.base import NO_SAMPLES
from edged.store.names import clean_name, validate_new_name
from edged.vad.detector import Fragment, VadEvent, VadState, VoiceActivityDetector

MIN_WORD_S = 0.25  # a shorter gap in the audio cannot hide a word
MAX_BUFFER_S = 0.7


class Stream:
    """Turns audio at `rate_hz` into events. Create it with `Household.stream`, and use it from one thread at a time.

    `get_gallery` returns the current gallery. Time is the duration of the audio so far, or the seconds from `clock`.
    `adapter` learns from the final decisions, and `get_gallery` must then be its method.
    """

    def __init__(
        self,
        get_gallery: Callable[[], Gallery],
        settings: Settings,
        rate_hz: int = RATE_HZ,
        clock: Callable[[], float] | None = None,
        adapter: Adapter | None = None,
    ) -> None:
        self.muted = False
        self.speaker: str | None = None  # the last speaker
        self._speaker_expiry_s = math.inf
        self._get_gallery, self._settings, self._adapter = get_gallery, settings, adapter
        self._id_prefix = os.urandom(3).hex()  # prevents a match with an utterance id from another stream or run
        self._converter = ArrayConverter(rate_hz)
        self._vad = VoiceActivityDetector(settings.speech)
        self._clock = clock or (lambda: self._vad.position / RATE_HZ)
        self._accumulator = ScoreAccumulator(get_gallery(), settings.speech)
        self._verifier = ClaimVerifier(settings.decisions.claim)
        self._recorder: EnrollmentRecorder | None = None

    def push(self, samples: ArrayLike) -> list[Decision]:
        """Processes `samples` and returns the early and final decisions.

        They are an array, (frames,) or (frames, channels), or raw int16 mono as bytes.
        Use `send` to get the other events too.
        """
        outputs = (event for block in self._converter.push(samples) for event in self.send(Sound(block)))
        return [event for event in outputs if isinstance(event, Decision)]

    def finish(self) -> list[Decision]:
        """Ends the current utterance and returns the remaining decisions. The stream stays usable."""
        outputs = self.send(Sound(self._converter.finish())) + self.send(Sound(NO_SAMPLES, discontinuity=True))
        return [event for event in outputs if isinstance(event, Decision)]

    def send(self, command: events.StreamCommand) -> list[Event]:
        """Executes `command` and returns the resulting events in order. An empty `Sound` only checks the timeouts."""
        self._update_adapter()
        return [*self._execute_command(command), *self._advance_time()]

    @property
    def in_speech(self) -> bool:
        """Whether the VAD has confirmed an utterance that has not ended yet."""
        return self._vad.state is VadState.SPEAKING

    @property
    def max_buffer_s(self) -> float:
        """The seconds of audio that the caller may buffer without delaying a final decision or an answer."""
        return 0 if self._verifier.has_pending else min(self._vad.max_buffer_samples / RATE_HZ, MAX_BUFFER_S)

    def get_partial_evidence(self) -> Evidence | None:
        """Returns first-pass evidence for the current utterance, for display, or None if there is no utterance."""
        return self._accumulator.get_partial_evidence()

    def _execute_command(self, command: events.StreamCommand) -> Iterable[Event]:
        match command:
            case Sound():
                return self._process_sound(command)
            case events.Claim() if self.muted:
                return [events.Answer("muted", claim=command)]
            case events.Claim():
                updates, gallery = list(self._refresh_gallery()), self._accumulator.gallery
                return [*updates, *self._verifier.submit_claim(command, self._clock(), gallery, self._get_activity())]
            case events.Mute(on):
                outputs = (
                    list(self._abort_all("muted", Message("the microphone was muted", "source_muted"))) if on else []
                )
                if on and self._adapter:
                    self._adapter.clear_utterances()
                self.muted = on
                return [*outputs, command]
            case events.Record():
                return [self._start_recording(command)]
            case events.CancelRecord():
                return self._abort_recording(CANCELLED_MESSAGE)
            case events.Stop():
                return self._abort_all("stopped", "the service stopped")
        raise TypeError(f"command must be a StreamCommand, got {command!r}")

    def _process_sound(self, sound: Sound) -> Iterator[Event]:
        if self.muted:
            self._reset_pipeline(sound.lost_s + len(sound.samples) / RATE_HZ)
            return
        if sound.discontinuity:
            if not sound.stale:
                yield from self._process_vad_events(self._vad.finish())
            if (sound.stale and self._vad.state is not VadState.IDLE) or sound.lost_s >= MIN_WORD_S:
                lost_segment = ScoredSegment(None, self._get_activity().utterance)
                yield from self._verifier.add_segment(lost_segment, self._clock())
                yield from self._clear_speaker()
            self._reset_pipeline(sound.lost_s)
        yield from self._process_vad_events(self._vad.push(sound.samples))

    def _process_vad_events(self, vad_events: Iterable[VadEvent]) -> Iterator[Event]:
        for event in vad_events:
            self._update_adapter()
            yield from self._refresh_gallery()
            yield from self._advance_time(speech_ended=not isinstance(event, Chunk))
            if isinstance(event, Fragment):
                evidence = self._score_chunks(event.chunks)
                segment = ScoredSegment.from_evidence(evidence)
                start, end = event.chunks[0].start, event.chunks[-1].start + len(event.chunks[-1].samples)
                yield events.Word(evidence, start / RATE_HZ, end / RATE_HZ, *measure_level_and_snr_db(event.chunks))
                yield from () if segment.ignored else self._clear_speaker()
                yield from self._verifier.add_segment(segment, self._clock())
                continue
            if self._recorder and isinstance(event, Chunk) and event.speech_frame_count:
                yield self._recorder.add_chunk(event, self._clock())
            for utterance in self._accumulator.push(event):
                yield from self._emit_decision(utterance)

    def _emit_decision(self, utterance: Utterance) -> Iterator[Event]:
        keep_audio, evidence = utterance.final and self._settings.review.keep_audio, utterance.evidence
        decision = Decision.from_identification(
            utterance.identification,
            evidence=evidence,
            utterance=f"{self._id_prefix}-{utterance.number}",
            final=utterance.final,
            start_s=utterance.start_s,
            end_s=utterance.end_s,
            level_dbfs=utterance.level_dbfs,
            snr_db=utterance.snr_db,
            audio=np.concatenate([chunk.samples for chunk in utterance.chunks]) if keep_audio else None,
            cepstra=sample_adaptation_cepstra(evidence.gallery, utterance.chunks) if utterance.final else None,
        )
        if not decision.final:
            yield decision
            return
        if self._adapter:
            self._adapter.add_utterance(decision, evidence, decision.cepstra)
        segment = ScoredSegment.from_evidence(evidence, decision.utterance)
        if not segment.ignored:  # LastSpeaker comes first, so that a handler of the decision sees the new speaker
            self.speaker, self._speaker_expiry_s = decision.speaker, self._clock() + self._settings.decisions.forget_s
            yield LastSpeaker(self.speaker)
        yield decision
        yield from self._verifier.add_segment(segment, self._clock(), self._score_pending_chunks)

    def _score_pending_chunks(self) -> Evidence | None:
        return self._score_chunks(chunks) if (chunks := self._accumulator.pending_chunks) else None

    def _score_chunks(self, chunks: Sequence[Chunk]) -> Evidence:
        return SegmentBuffer(self._accumulator.gallery, chunks).score_turn(range(len(chunks)))

    def _update_adapter(self) -> None:
        """Runs after a decision has been returned and before more speech is scored, so that it delays neither."""
        if self._adapter:
            self._adapter.update_if_due()

    def _get_activity(self) -> SpeechActivity:
        accumulator = self._accumulator
        utterance_id = f"{self._id_prefix}-{accumulator.utterance_number}" if accumulator.pending_chunks else None
        return SpeechActivity(utterance_id, self._vad.state in (VadState.TENTATIVE, VadState.SPEAKING))

    def _refresh_gallery(self) -> Iterator[Event]:
        """Switches to the current gallery, which also applies to the last speaker and to pending claims."""
        if (gallery := self._get_gallery()) is not (earlier := self._accumulator.gallery):
            self._accumulator.replace_gallery(gallery)
            if self.speaker and not gallery.confirms(self.speaker, earlier):
                yield from self._clear_speaker()
            yield from self._verifier.replace_gallery(gallery)

    def _advance_time(self, speech_ended: bool = False) -> Iterator[Event]:
        """Checks the timeouts. With `speech_ended`, a segment is about to be decided, so claims wait for it."""
        now_s = self._clock()
        if now_s > self._speaker_expiry_s:
            yield from self._clear_speaker()
        if self.speaker or self._verifier.has_pending:
            yield from self._refresh_gallery()
        if self._verifier.has_pending and not speech_ended:
            yield from self._verifier.advance_time(now_s, self._get_activity())
        if self._recorder and (result := self._recorder.get_result(now_s)):
            self._recorder = None
            yield result

    def _clear_speaker(self) -> Iterator[Event]:
        if self.speaker:
            self.speaker = None
            yield LastSpeaker(None)

    def _start_recording(self, request: events.Record) -> Enrolling:
        try:
            if self.muted:
                raise EdgedError(Message("the microphone is muted", "source_muted"))
            if self._recorder:
                raise EdgedError(BUSY_MESSAGE)
            is_new = self._get_gallery().find_index(request.speaker) is None
            request = replace(request, speaker=(validate_new_name if is_new else clean_name)(request.speaker))
        except EdgedError as error:
            return Enrolling(request, "refused", message=str(error))
        self._recorder = EnrollmentRecorder(request, self._clock())
        return Enrolling(request, "listening", message=f"speak for about {1.5 * request.target_s:.0f} s")

    def _abort_all(self, reason: str, message: str) -> Iterator[Event]:
        """Discards all speech, rejects pending claims with `reason`, and fails any recording with `message`."""
        self._reset_pipeline(0)
        yield from self._verifier.reset(reason)
        yield from self._clear_speaker()
        yield from self._abort_recording(message)

    def _abort_recording(self, message: str) -> Iterator[Event]:
        if self._recorder:
            request, self._recorder = self._recorder.request, None
            yield Enrolling(request, "failed", message=message)

    def _reset_pipeline(self, skipped_s: float) -> None:
        """Discards undecided audio, and advances the stream position by `skipped_s` seconds."""
        self._accumulator.reset()
        self._vad = VoiceActivityDetector(self._settings.speech, self._vad.position + round(skipped_s * RATE_HZ))

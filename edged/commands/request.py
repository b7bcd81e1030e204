"""The audio of one speech-to-text request, which is scored on worker threads while it arrives."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from edged.audio import FloatArray
from edged.audio.convert import AudioConverter
from edged.commands.audio_format import AudioFormat
from edged.commands.errors import CommandError
from edged.commands.first_speaker import find_first_speaker_spans
from edged.commands.scorer import RequestScorer, create_empty_decision
from edged.config.settings import Settings
from edged.events import Decision
from edged.scoring.gallery import Gallery

log = logging.getLogger(__name__)

MAX_AUDIO_S, MAX_AUDIO_BYTES = 60, 12_000_000  # 60 s at 48 kHz in 16-bit stereo
MIN_BATCH_S, MAX_BATCH_S = 0.2, 1.0  # of audio for each job on a worker thread, so that no request starves another
DECISION_TIMEOUT_S = 10.0
MAX_LEAD_S = 1.0  # audio that is further ahead of real time is a recording, and not somebody speaking now


class SttRequest:
    """Scores PCM audio in `audio_format` against the gallery from `get_gallery`, on the threads of `executor`.

    A newer gallery starts the scoring again, so that no outdated name is returned. If there is no gallery at the start,
    it only enforces the size limits. With `speaker_only`, the audio is buffered and cut to its first speaker, and the
    caller must not forward it while `is_buffering`.

    Threads that score at once slow each other severalfold, through the interpreter's lock. So a request that arrives
    faster than real time calls `wait_for_live_audio` before each batch.
    """

    def __init__(
        self,
        audio_format: AudioFormat,
        get_gallery: Callable[[], Gallery | None],
        settings: Settings,
        speaker_only: bool = False,
        executor: Executor | None = None,
        wait_for_live_audio: Callable[[], None] = lambda: None,
    ) -> None:
        self.format, self._get_gallery, self._settings, self._executor = audio_format, get_gallery, settings, executor
        self._wait_for_live_audio, self._start_time = wait_for_live_audio, time.monotonic()
        self._is_ahead = False  # whether the audio so far has arrived faster than real time
        self._gallery = get_gallery()
        self.is_buffering = bool(self._gallery) and speaker_only
        self._audio, self._received_bytes, self._scored_bytes = bytearray(), 0, 0
        self._batch_ready = asyncio.Event()
        self._end_time: float | None = None
        self._decision_time: float | None = None
        self._task: asyncio.Task[Decision] | None = None
        self._restart_scoring()

    @property
    def latency_s(self) -> float:
        """The seconds from `end_audio` to the first decision, or to the present if there is none."""
        return (self._decision_time or time.monotonic()) - self._end_time if self._end_time else 0.0

    def add_audio(self, audio_format: AudioFormat, data: bytes) -> None:
        """Appends the PCM bytes `data`. Raises `CommandError` if the format has changed or the audio is too long."""
        self._received_bytes += len(data)
        if audio_format != self.format:
            message = f"the format changed within a command, from {self.format} to {audio_format}"
            raise CommandError("bad-audio", message)
        if self._received_bytes > min(MAX_AUDIO_BYTES, self.format.count_bytes(MAX_AUDIO_S)):
            raise CommandError("too-long", f"a command may have {MAX_AUDIO_S} s of audio, in {MAX_AUDIO_BYTES} bytes")
        self._is_ahead = self._received_bytes > self.format.count_bytes(
            time.monotonic() - self._start_time + MAX_LEAD_S
        )
        if self._gallery:
            self._refresh_gallery()
            self._audio += data
            if len(self._audio) - self._scored_bytes >= self.format.count_bytes(MIN_BATCH_S):
                self._batch_ready.set()

    async def end_audio(self) -> bytes:
        """Ends the audio. Returns any buffered PCM, with only the first speaker's spans."""
        self._end_time = self._end_time or time.monotonic()
        self._batch_ready.set()
        if not (self.is_buffering and self._gallery):
            return b""
        gallery, self.is_buffering = self._gallery, False
        try:
            async with asyncio.timeout(DECISION_TIMEOUT_S):
                self._audio = await self._run_in_executor(self._extract_first_speaker, self._audio, gallery)
        except Exception:
            log.exception("other speakers could not be removed from a command")
        # The forwarded audio is what is scored, so the decision covers the whole transcript even if diarization errs.
        self._restart_scoring()
        return bytes(self._audio)

    def cancel(self) -> bytes:
        """Stops scoring, so that there is no decision. Returns any buffered PCM."""
        buffered = bytes(self._audio) if self.is_buffering else b""
        self._gallery, self._audio, self.is_buffering = None, bytearray(), False
        self._restart_scoring()
        return buffered

    async def get_decision(self) -> Decision | None:
        """Returns the decision after `end_audio`, or None if unscored. An error or timeout has the reason `failed`."""
        deadline = time.monotonic() + DECISION_TIMEOUT_S
        while (gallery := self._gallery) and (task := self._task):
            done, _ = await asyncio.wait([task], timeout=deadline - time.monotonic())
            if not done:
                log.error("a command was not scored within %.0f s", DECISION_TIMEOUT_S)
                return create_empty_decision(gallery, "failed")
            self._refresh_gallery()
            if task is self._task:
                return task.result()
        return None

    def _refresh_gallery(self) -> None:
        if self._gallery and (current := self._get_gallery()) and current is not self._gallery:
            self._gallery = current
            self._restart_scoring()

    def _restart_scoring(self) -> None:
        if self._task:
            self._task.cancel()
        self._task, self._scored_bytes = None, 0
        if self._gallery and not self.is_buffering:
            self._task = asyncio.create_task(self._score_audio(self._gallery))
            if self._end_time:
                self._batch_ready.set()

    def _run_in_executor[*Arguments, Result](
        self, function: Callable[[*Arguments], Result], *arguments: *Arguments
    ) -> asyncio.Future[Result]:
        return asyncio.get_running_loop().run_in_executor(self._executor, function, *arguments)

    async def _score_audio(self, gallery: Gallery) -> Decision:
        try:
            scorer, converter = RequestScorer(gallery, self._settings), AudioConverter(self.format.rate, 1)
            kept_audio: list[FloatArray] = []

            def score_batch(data: bytearray, is_last: bool) -> Decision | None:
                if self._is_ahead:
                    self._wait_for_live_audio()
                samples = converter.push(self.format.decode_mono(data)[:, None], is_last)
                kept_audio.extend([samples] if self._settings.review.keep_audio else [])
                scorer.push(samples)
                return scorer.finish() if is_last else None

            while True:
                await self._batch_ready.wait()
                start, available_end = self._scored_bytes, len(self._audio) - len(self._audio) % self.format.frame_size
                self._scored_bytes = end = min(available_end, start + self.format.count_bytes(MAX_BATCH_S))
                if end == available_end:
                    self._batch_ready.clear()
                is_last = self._end_time is not None and end == available_end
                if decision := await self._run_in_executor(score_batch, self._audio[start:end], is_last):
                    self._decision_time = self._decision_time or time.monotonic()
                    return replace(decision, audio=np.concatenate(kept_audio) if kept_audio else None)
        except Exception:
            log.exception("a command could not be scored")
            return create_empty_decision(gallery, "failed")

    def _extract_first_speaker(self, audio: bytearray, gallery: Gallery) -> bytearray:
        samples = AudioConverter(self.format.rate, 1).push(self.format.decode_mono(audio)[:, None], last=True)
        spans, count_bytes = find_first_speaker_spans(samples, gallery), self.format.count_bytes
        return bytearray().join(audio[count_bytes(start_s) : count_bytes(end_s)] for start_s, end_s in spans)

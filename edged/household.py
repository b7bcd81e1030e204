"""The main class of the Python API: recognition, enrollment and every change to the enrolled speakers."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path
from typing import IO, Any, Self

from edged.adaptation.adapter import Adapter
from edged.adaptation.coefficients import load_adaptation_coefficients
from edged.adaptation.profiles import Profile
from edged.audio import RATE_HZ, FloatArray
from edged.audio.file_handles import is_file, is_path
from edged.audio.inputs import AudioInput, stream_audio
from edged.audio.pcm import PcmArray
from edged.config.settings import Settings
from edged.diarization.formats import SpeakerSegment
from edged.enrollment.inputs import label_inputs, load_speech
from edged.errors import EdgedError
from edged.events import Answer, Claim, Recognition
from edged.models.clip_embeddings import ClipEmbedding, embed_clip
from edged.scoring.commands import identify_recording, pool_evidence, score_recording, verify_recording
from edged.scoring.comparison import Comparison, compare_embeddings, load_comparison_coefficients
from edged.scoring.evidence import Evidence
from edged.scoring.gallery import Gallery
from edged.scoring.segments import extract_clip_chunks
from edged.speakers.loader import GalleryLoader
from edged.store.archive import write_archive, write_archive_file
from edged.store.names import clean_name, get_speaker_key
from edged.store.records import MAX_STRICTNESS, Enrolled, Origin, Person, StoredRecording
from edged.store.store import ErrorHandler, Store
from edged.stream import Stream
from edged.weights.fingerprint import get_model_name

PathLike = str | os.PathLike[str]


class Household:
    """The speakers in the store at `data_dir`, under one model.

    Settings come from the keywords, then the environment, then the file `config` or the default one. A section is a
    dictionary, such as `decisions={"strictness": 1}`. A `Settings` object in place of `data_dir` is used as it is.
    `loader_factory` chooses how speakers are loaded and trained; by default that blocks the calling thread.

    Audio is a path, an open binary file, or samples at `rate_hz`: raw int16 mono as bytes, or an array of floats (full
    scale 1) or int16, of shape (samples,) or (samples, channels). Errors that a user can fix raise `EdgedError`. Speech
    that fails validation raises `RefusedError`, unless `force` is set.
    """

    def __init__(
        self,
        data_dir: PathLike | Settings | None = None,
        *,
        config: PathLike | None = None,
        loader_factory: Callable[[Settings], GalleryLoader] = GalleryLoader,
        **settings: Any,
    ) -> None:
        if isinstance(data_dir, Settings):
            self.settings = data_dir.with_changes(**settings) if settings else data_dir
        else:
            from edged.config.loader import load_settings  # it imports pydantic, which the daemon avoids

            self.settings = load_settings(Path(config) if config else None, data_dir=data_dir, **settings)
        self.gallery_loader = loader_factory(self.settings)
        self.store = self.gallery_loader.store

    @classmethod
    def create_in_memory(cls, **settings: Any) -> Self:
        """Returns an empty household that writes no file, with the constructor's keywords as `settings`.

        Only a downloaded model is read from `data_dir`.
        """
        from edged.store.memory import MemoryStorage

        return cls(loader_factory=lambda loaded: GalleryLoader(loaded, Store(MemoryStorage())), **settings)

    def get_gallery(self) -> Gallery:
        """Returns the current speakers, ready for exact scoring."""
        return self.gallery_loader.get_snapshot().exact_gallery

    def stream(
        self, rate_hz: int = RATE_HZ, clock: Callable[[], float] | None = None, adapter: Adapter | None = None
    ) -> Stream:
        """Returns a stream for continuous audio. Streams share only the model, and follow changes to the store.

        It adapts with `adapter`, from `create_adapter`, or else with a new one, which stores nothing.
        """
        adapter = adapter or self.create_adapter()
        return Stream(
            adapter.get_gallery if adapter else self._get_live_gallery, self.settings, rate_hz, clock, adapter
        )

    def create_adapter(self, profiles: Iterable[Profile] = ()) -> Adapter | None:
        """Returns an adapter for one source that starts from `profiles`, or None if these settings do not adapt."""
        coefficients = load_adaptation_coefficients(self.settings)
        return Adapter(self._get_live_gallery, coefficients, profiles) if coefficients else None

    def identify(self, audio: AudioInput, rate_hz: int = RATE_HZ) -> Recognition:
        """Returns who speaks in `audio`. If a second voice speaks a part of it, the reason is "mixed"."""
        segments, pooled = self._score_audio(audio, rate_hz)
        return Recognition.from_identification(identify_recording(segments, pooled), evidence=pooled)

    def verify(self, name: str, audio: AudioInput, rate_hz: int = RATE_HZ) -> Answer:
        """Returns whether `name` speaks all of `audio`. If they speak only a part of it, the reason is "mixed"."""
        segments, pooled = self._score_audio(audio, rate_hz)
        return Answer.from_verification(verify_recording(segments, pooled, name), claim=Claim(name), evidence=pooled)

    def extract_embedding(self, audio: AudioInput, rate_hz: int = RATE_HZ) -> FloatArray:
        """Returns the speaker embedding of all the speech in `audio`: float32, (dim,), with L2 norm 1.

        Raises `InsufficientSpeechError` if there is no speech.
        """
        return self._embed_audio(audio, rate_hz, "the audio").vector

    def compare_speakers(self, first: AudioInput, second: AudioInput, rate_hz: int = RATE_HZ) -> Comparison:
        """Returns whether two clips of one speaker each have the same speaker. Nobody need be enrolled.

        Raises `InsufficientSpeechError` if either has no speech.
        """
        first_embedding = self._embed_audio(first, rate_hz, "the first clip")
        second_embedding = self._embed_audio(second, rate_hz, "the second clip")
        return compare_embeddings(first_embedding, second_embedding, load_comparison_coefficients(self.settings.model))

    def diarize_audio(
        self,
        audio: AudioInput,
        rate_hz: int = RATE_HZ,
        *,
        speaker_count: int | None = None,
        on_progress: Callable[[float], object] | None = None,
    ) -> list[SpeakerSegment]:
        """Returns who speaks when in `audio`, in order of time. Nobody need be enrolled.

        By default the number of speakers is estimated. `on_progress` is called with the seconds of audio read so far.
        """
        from edged.recognition.timeline import diarize_recording

        if speaker_count is not None and not (isinstance(speaker_count, Integral) and speaker_count >= 1):
            raise EdgedError(f"speaker_count must be a positive integer, got {speaker_count!r}")

        def read_blocks() -> Iterator[FloatArray]:
            sample_count = 0
            for samples in stream_audio(audio, rate_hz, self.settings.audio.channel):
                yield samples
                sample_count += len(samples)
                if on_progress:
                    on_progress(sample_count / RATE_HZ)

        model = self.gallery_loader.model
        return diarize_recording(read_blocks(), self.settings.speech, model, self.get_gallery(), speaker_count)

    def enroll(
        self,
        name: str,
        *audio: AudioInput | Mapping[str, AudioInput],
        rate_hz: int = RATE_HZ,
        ignore: bool = False,
        force: bool = False,
        review: bool = True,
        origin: Origin | None = None,
    ) -> Enrolled:
        """Adds the speech in `audio` (files, directories or arrays) to speaker `name`, who may be new.

        A mapping gives recordings the labels that messages use. With `review` off, the speech is not compared with the
        other speakers'. `origin` is stored with each recording.
        """
        inputs = label_inputs(audio)

        def get_origin(label: str) -> Origin:
            if is_file(inputs[label]):
                return Origin.now(origin.how if origin and origin.how else "file", os.path.basename(label))
            return origin or Origin.now("samples")

        return self._enroll_inputs(name, inputs, rate_hz, review, ignore=ignore, force=force, origin=get_origin)

    def teach(
        self,
        name: str,
        utterances: Mapping[str, AudioInput],
        ignore: bool = False,
        force: bool = False,
        *,
        sources: Mapping[str, str] | None = None,
        review: bool = True,
    ) -> Enrolled:
        """Like `enroll`, for short 16 kHz clips by label. At the limit of speech per speaker, old speech is evicted.

        `sources` gives the node that recorded each label.
        """
        options = {"ignore": ignore, "force": force, "teaching": True}
        nodes = sources or {}
        return self._enroll_inputs(
            name, utterances, RATE_HZ, review, origin=lambda label: Origin.now("taught", nodes.get(label)), **options
        )

    def people(self, on_damage: ErrorHandler | None = None) -> list[Person]:
        """Returns every stored speaker. With `on_damage`, an unreadable one is reported to it and skipped."""
        return [Person.from_speaker(speaker) for speaker in self.store.load_speakers(on_damage)]

    def recordings(self, name: str) -> list[StoredRecording]:
        """Returns the recordings of `name`, oldest first."""
        self.store.require_speaker(name)
        return self.store.read_metadata(get_speaker_key(name))[1]

    def samples(self, name: str, id: str) -> PcmArray:
        """Returns the 16 kHz int16 samples of the recording of `name` that has this `id`."""
        return self.store.load_speaker(name).get_recording(id).samples

    def remove(self, name: str) -> None:
        """Deletes the speech and the voiceprints of `name`."""
        with self._modify_store():
            self.store.remove_speaker(name)

    def remove_recordings(self, name: str, *recordings: str) -> Person:
        """Deletes `recordings` by id, and returns what is left. Deleting the last one deletes the speaker."""
        with self._modify_store():
            return Person.from_speaker(self.store.remove_recordings(name, recordings))

    def move(self, name: str, to: str, *recordings: str, force: bool = False) -> Person:
        """Moves `recordings` by id from `name` to speaker `to`, who may be new. Returns what is left of `name`."""
        from edged.enrollment.moving import validate_move
        from edged.enrollment.service import load_or_create_speaker

        speaker, target = self.store.load_speaker(name), load_or_create_speaker(self.store, clean_name(to))
        validate_move(speaker, target, recordings, force)
        with self._modify_store():
            return Person.from_speaker(self.store.remove_recordings(name, recordings, target.name))

    def merge(self, name: str, into: str, force: bool = False) -> None:
        """Moves every recording of `name` to the existing speaker `into`, whose name and settings stay."""
        self.store.require_speaker(into)
        self.move(name, into, *(recording.id for recording in self.recordings(name)), force=force)

    def rename(self, old: str, new: str) -> None:
        """Renames speaker `old` to `new`, which must not be another speaker's name."""
        with self._modify_store():
            self.store.rename_speaker(old, new)

    def set_ignored(self, name: str, on: bool) -> Person:
        """Sets whether `name` is reported as `ignored` instead of by name, and returns that speaker."""
        with self._modify_store():
            return Person.from_speaker(self.store.update_speaker(name, ignored=bool(on)))

    def set_strictness(self, name: str, value: float) -> Person:
        """Sets an offset to the threshold of `name`, on top of `decisions.strictness`, and returns that speaker."""
        if not abs(value) <= MAX_STRICTNESS:
            raise EdgedError(f"strictness must be between -{MAX_STRICTNESS:g} and {MAX_STRICTNESS:g}, got {value:g}")
        with self._modify_store():
            return Person.from_speaker(self.store.update_speaker(name, strictness=float(value)))

    def reset_adaptation(self, name: str | None = None) -> None:
        """Deletes what every source has learned of `name`, or of everyone. Running streams forget it too."""
        with self._modify_store():
            self.store.reset_profiles(name)

    def export_to(
        self,
        file: PathLike | IO[bytes],
        names: Sequence[str] = (),
        on_damage: ErrorHandler | None = None,
        *,
        overwrite: bool = False,
    ) -> int:
        """Writes the speech of `names`, or of everyone, to a new file. Returns the number of speakers written.

        `overwrite` replaces an existing file atomically, and only with a complete export of at least one speaker.
        """
        on_damage = None if is_path(file) and os.path.lexists(file) else on_damage
        speakers = map(self.store.load_speaker, names) if names else self.store.load_speakers(on_damage)
        if is_path(file):
            return write_archive_file(Path(file), speakers, overwrite, self.store.directory)
        return write_archive(file, speakers)

    def import_from(
        self, file: PathLike, replace: bool = False, force: bool = False, label: str | None = None
    ) -> dict[str, bool]:
        """Adds the speakers of an export or, with `replace`, replaces the stored speakers that they match.

        Returns each name, and whether it was already enrolled. If any speaker is refused, none is stored. Messages call
        the file `label`.
        """
        from edged.enrollment.importing import import_archive

        with self._modify_store():
            return import_archive(self.store, Path(file), label or os.fspath(file), replace, force)

    def export_profile(self, name: str) -> bytes:
        """Returns the settings and the voiceprint of `name` under this model: at most 64 KiB, and no audio."""
        from edged.speakers.exported_profiles import encode_profile

        self.store.require_speaker(name)
        snapshot = self.gallery_loader.get_snapshot()
        if (index := snapshot.exact_gallery.find_index(name)) is None:
            raise EdgedError("; ".join([f"{name} could not be loaded", *snapshot.errors]))
        return encode_profile(snapshot.speakers[index], get_model_name(self.settings), self.gallery_loader.fingerprint)

    def import_profile(self, profile: bytes, name: str | None = None, *, replace: bool = False) -> Person:
        """Adds the speaker in `profile`, from `export_profile` under the same model, as `name` or else by their own.

        A speaker of that name is deleted with `replace`, audio included, and is otherwise an error.
        """
        from edged.speakers.exported_profiles import decode_profile, load_stored_voiceprint, store_profile

        loader, speaker = self.gallery_loader, decode_profile(profile)
        load_stored_voiceprint(speaker, loader.model, get_model_name(self.settings), loader.fingerprint)
        speaker = speaker if name is None else dataclasses.replace(speaker, name=clean_name(name))
        with self._modify_store():
            return Person.from_speaker(store_profile(self.store, speaker, replace))

    def _enroll_inputs(
        self, name: str, inputs: Mapping[str, AudioInput], rate_hz: int, review: bool, **options: Any
    ) -> Enrolled:
        from edged.enrollment.service import EnrollmentRequest, enroll_speech

        request = EnrollmentRequest(clean_name(name), **options)
        speech = load_speech(inputs, rate_hz, self.settings.audio.channel)
        self.gallery_loader.model  # noqa: B018 - a model that cannot be loaded must fail before anything is stored
        with self._modify_store():
            gallery = self.gallery_loader.get_snapshot().live_gallery if review else None
            return enroll_speech(self.store, speech, request, gallery)

    def _get_live_gallery(self) -> Gallery:
        return self.gallery_loader.get_snapshot().live_gallery

    @contextmanager
    def _modify_store(self) -> Iterator[None]:
        try:
            yield
        finally:
            self.gallery_loader.invalidate()

    def _score_audio(self, audio: AudioInput, rate_hz: int) -> tuple[list[Evidence], Evidence]:
        """Returns the evidence of each segment, and of all of them pooled."""
        samples = stream_audio(audio, rate_hz, self.settings.audio.channel)
        segments = score_recording(extract_clip_chunks(samples, self.settings.speech), self.get_gallery())
        return segments, pool_evidence(segments)

    def _embed_audio(self, audio: AudioInput, rate_hz: int, label: str) -> ClipEmbedding:
        """Messages call `audio` by `label`, unless it is a path."""
        samples = stream_audio(audio, rate_hz, self.settings.audio.channel)
        label = os.fspath(audio) if is_path(audio) else label
        return embed_clip(samples, self.settings.speech, self.gallery_loader.model, label)

"""Trains voiceprints from stored speech. The daemon runs this module as a child process."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from edged.audio import RATE_HZ, FloatArray
from edged.audio.augmentation import add_noise, generate_colored_noise, reverberate, simulate_rir
from edged.audio.pcm import convert_to_float
from edged.backend.interface import AugmentedRecording, Model
from edged.config.settings import Settings
from edged.errors import EdgedError
from edged.models.factory import load_model
from edged.scoring.gallery import EnrolledSpeaker
from edged.speakers.cache import attach_voiceprint, deserialize_speaker, serialize_speaker
from edged.speakers.exported_profiles import load_stored_voiceprint
from edged.store.records import Speaker, select_excerpts
from edged.store.store import Store
from edged.system.child_process import JsonObject, serve_job
from edged.vad.detector import find_speech
from edged.weights.arrays import NamedArrays
from edged.weights.fingerprint import compute_fingerprint, get_model_name

# (RT60 in s, direct-to-reverberant ratio in dB, SNR in dB): near-field in a quiet room, and far-field in a noisy one
SIMULATED_ROOMS = ((0.3, 4, 22), (0.55, -1, 14))
TELEPHONE_BAND_HZ = (300, 3400)
MAX_TRAINING_S = 90  # of speech per speaker. More gains no accuracy, and would delay each taught clip.


def _design_telephone_filter(tap_count: int = 101) -> FloatArray:
    """Returns the impulse response of a windowed-sinc band-pass filter."""
    lags = np.arange(tap_count) - tap_count // 2
    low, high = (2 * hz / RATE_HZ * np.sinc(2 * hz / RATE_HZ * lags) for hz in TELEPHONE_BAND_HZ)
    response: FloatArray = ((high - low) * np.blackman(tap_count)).astype(np.float32)
    return response


def augment_recording(
    samples: FloatArray, rng: np.random.Generator, weights: NamedArrays | None = None
) -> AugmentedRecording:
    """Returns the speech in 16 kHz `samples`: unaugmented, in each simulated room, and band-limited.

    Each copy passes the same VAD as live speech. `weights` replaces the bundled VAD's.
    """
    copies = []
    for rt60_s, drr_db, snr_db in SIMULATED_ROOMS:
        reverberant = reverberate(samples, simulate_rir(rng, rt60_s, drr_db))
        copies.append(add_noise(reverberant, generate_colored_noise(rng, len(reverberant)), snr_db))
    signals = samples, reverberate(samples, _design_telephone_filter()), *copies
    unaugmented, narrowband, *in_rooms = (list(find_speech([signal], weights=weights)) for signal in signals)
    return AugmentedRecording(unaugmented, [chunks for chunks in in_rooms if chunks], narrowband)


def augment_speaker(speaker: Speaker) -> list[AugmentedRecording]:
    """Returns up to `MAX_TRAINING_S` of `speaker`'s speech, augmented with a fixed seed."""
    rng = np.random.default_rng(0)
    recordings = (augment_recording(convert_to_float(pcm), rng) for pcm in select_excerpts(speaker, MAX_TRAINING_S))
    if not (with_speech := [recording for recording in recordings if recording.unaugmented]):
        raise EdgedError(f"no speech was found in what is stored for {speaker.name}")
    return with_speech


def train_speaker(speaker: Speaker, model: Model) -> EnrolledSpeaker:
    """Returns `speaker` with a voiceprint under `model`."""
    return attach_voiceprint(speaker, model.train(augment_speaker(speaker)))


def train_stored_speakers(
    store: Store, file_versions: dict[str, str], model: Model, model_name: str, fingerprint: str
) -> Iterator[tuple[str, bytes | str]]:
    """Trains and caches each speaker in `file_versions`, and yields their key with the entry or an error."""
    for key, version in file_versions.items():
        try:
            speaker, (cached, _) = store.load_by_key(key), deserialize_speaker(store.read_cache(key, fingerprint))
            trained = attach_voiceprint(speaker, cached.voiceprint if cached else {})
            if speaker.voiceprint:
                trained = attach_voiceprint(speaker, load_stored_voiceprint(speaker, model, model_name, fingerprint))
            elif not cached or cached.recordings != trained.recordings:  # else only the name or a setting has changed
                trained = train_speaker(speaker, model)
            entry = serialize_speaker(trained, version)
        except EdgedError as error:
            if store.has_key(key):  # else they have been renamed or removed since
                yield key, str(error)
            continue
        with suppress(EdgedError):  # a full disk must not prevent recognition
            store.write_cache(key, fingerprint, entry)
        yield key, entry


def _handle_job(job: JsonObject) -> Iterator[JsonObject]:
    settings = Settings.from_dict(job["settings"])
    store, model, fingerprint = Store(settings.data_dir), load_model(settings), compute_fingerprint(settings)
    for key, result in train_stored_speakers(store, job["file_versions"], model, get_model_name(settings), fingerprint):
        yield {"key": key} | ({"problem": result} if isinstance(result, str) else {"serialized": result.hex()})


if __name__ == "__main__":
    serve_job(_handle_job)

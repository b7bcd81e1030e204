"""Who spoke when in a recording of any length: its speakers' turns, with the names of those who are enrolled."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, count

import numpy as np

from edged.audio import FloatArray
from edged.backend.interface import Model
from edged.config.settings import SpeechSettings
from edged.diarization import conversation
from edged.diarization.clustering import Labels, sum_by_label
from edged.diarization.conversation import SpeechFrames
from edged.diarization.diarizer import find_turns
from edged.diarization.formats import SpeakerSegment
from edged.diarization.parameters import ConversationParameters, load_parameters
from edged.diarization.similarity import LEVEL_COLUMN, SPEECH_COLUMN, embed_segments
from edged.features.frontend import OUTPUT_FRAME_S
from edged.models.pretrained import PretrainedModel
from edged.scoring.decisions import identify_speaker
from edged.scoring.evidence import Evidence, merge_evidence
from edged.scoring.gallery import Gallery
from edged.scoring.segments import score_clip
from edged.store.names import normalize_name
from edged.vad.detector import find_speech_with_fragments

BATCH_CHUNKS = 100  # 40 s: all the audio that is held at one time
MAX_PAUSE_S = 1.3  # a pause up to this long belongs to the turn around it


@dataclass(frozen=True, slots=True)
class RecordingFeatures:
    """What diarization keeps of a recording. It holds no audio, and grows by about 12 MB an hour."""

    frames: SpeechFrames
    window_embeddings: FloatArray
    segment_sizes: list[int]  # in windows
    segment_rows: FloatArray  # from `weight_vectors`, with the pretrained encoder's vectors if there is one
    segment_evidence: list[Evidence]  # empty if the gallery is
    is_pretrained: bool


def extract_features(
    blocks: Iterable[FloatArray], settings: SpeechSettings, model: Model, gallery: Gallery, boundary_penalty: float
) -> RecordingFeatures | None:
    """Segments and embeds the speech in `blocks` of 16 kHz mono samples. Returns None if there is no speech."""
    frames, embeddings, segment_sizes = [], [], []
    vectors, speech_s, evidence = list[FloatArray](), list[float](), list[Evidence]()
    for chunks in batched(find_speech_with_fragments(blocks, settings), BATCH_CHUNKS, strict=False):
        statistics = conversation.extract_window_statistics(chunks)
        frames.append(SpeechFrames.from_chunks(chunks))
        embeddings.append(embed_segments(statistics))
        labels = conversation.partition_windows(embeddings[-1], frames[-1], boundary_penalty)
        for turn, embedding in zip(find_turns(labels), embed_segments(sum_by_label(statistics, labels)), strict=True):
            evidence += [score_clip(chunks[turn], gallery)] if gallery.names else []
            if not isinstance(model, PretrainedModel):
                vectors.append(embedding[:LEVEL_COLUMN])
            else:  # scoring has already run the pretrained encoder
                vectors.append(evidence[-1].features["pretrained"][0] if evidence else model.embed_chunks(chunks[turn]))
            speech_s.append(embedding[SPEECH_COLUMN])
            segment_sizes.append(turn.stop - turn.start)
    if not segment_sizes:
        return None
    rows = conversation.weight_vectors(np.array(vectors), np.array(speech_s))
    all_frames, is_pretrained = SpeechFrames.concatenate(frames), isinstance(model, PretrainedModel)
    return RecordingFeatures(all_frames, np.concatenate(embeddings), segment_sizes, rows, evidence, is_pretrained)


def _identify_clusters(features: RecordingFeatures, labels: Labels, is_unique: bool) -> dict[int, str]:
    """Returns the name of each cluster that is accepted. With `is_unique`, a name goes only to its best cluster."""
    segments_by_label: dict[int, list[Evidence]] = {}
    window_labels = conversation.find_majority_labels(labels, features.frames.window_sizes)
    segment_labels = conversation.find_majority_labels(window_labels, features.segment_sizes).tolist()
    for label, evidence in zip(segment_labels, features.segment_evidence, strict=False):
        segments_by_label.setdefault(label, []).append(evidence)
    results = {label: identify_speaker(merge_evidence(segments)) for label, segments in segments_by_label.items()}
    names: dict[int, str] = {}
    for label in sorted(results, key=lambda label: -(results[label].score or 0)):
        if (name := results[label].speaker) and not (is_unique and name in names.values()):
            names[label] = name
    return names


def _find_turn_spans(starts_s: np.ndarray, labels: Labels) -> Iterator[tuple[float, float, int]]:
    """Yields the start, end and label of each turn, given each speech frame's start and label."""
    is_boundary = (np.diff(labels) != 0) | (np.diff(starts_s) - OUTPUT_FRAME_S > MAX_PAUSE_S + 1e-6)
    for turn in find_turns(np.concatenate([[0], is_boundary.cumsum()])):
        first_s, last_s = starts_s[[turn.start, turn.stop - 1]].tolist()
        yield round(first_s, 3), round(last_s + OUTPUT_FRAME_S, 3), int(labels[turn.start])


def build_timeline(
    features: RecordingFeatures,
    parameters: ConversationParameters,
    enrolled_names: Sequence[str] = (),
    speaker_count: int | None = None,
) -> list[SpeakerSegment]:
    """Returns the turns in order of time. No anonymous label is one of `enrolled_names`."""
    frames = features.frames
    max_cost = parameters.pretrained_max_cost if features.is_pretrained else parameters.builtin_max_cost
    segment_labels = conversation.cluster_segments(features.segment_rows, max_cost, speaker_count)
    window_labels = np.repeat(segment_labels, features.segment_sizes)
    labels = conversation.resegment_frames(features.window_embeddings, frames, window_labels, parameters)
    if speaker_count and labels.max() < window_labels.max():  # resegmentation has removed a speaker
        labels = np.repeat(window_labels, frames.window_sizes)
    names = _identify_clusters(features, labels, is_unique=bool(speaker_count))
    reserved = set(map(normalize_name, enrolled_names))
    anonymous = (text for number in count(1) if (text := f"speaker_{number}") not in reserved)
    texts = [names.get(label) or next(anonymous) for label in range(labels.max() + 1)]
    spans = _find_turn_spans(frames.starts_s, labels)
    return [SpeakerSegment(start_s, end_s, texts[label], names.get(label)) for start_s, end_s, label in spans]


def diarize_recording(
    blocks: Iterable[FloatArray], settings: SpeechSettings, model: Model, gallery: Gallery, speaker_count: int | None
) -> list[SpeakerSegment]:
    """Returns the turns in `blocks` of 16 kHz mono samples. If `speaker_count` is None, it is estimated."""
    parameters = load_parameters().conversation
    features = extract_features(blocks, settings, model, gallery, parameters.boundary_penalty)
    return build_timeline(features, parameters, gallery.names, speaker_count) if features else []

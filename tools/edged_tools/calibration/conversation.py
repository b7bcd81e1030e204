"""`edged-tools fit-conversations`: the parameters of `edged diarize`, by coordinate descent on its error rate."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import msgspec

from edged.audio.files import stream_file
from edged.diarization.parameters import ConversationParameters, load_parameters
from edged.household import Household
from edged.models.pretrained import PretrainedModel
from edged.recognition.timeline import RecordingFeatures, build_timeline, extract_features
from edged.scoring.gallery import Gallery
from edged_tools.evaluation.diarization import DiarizationScorer, load_references
from edged_tools.progress import track_progress

# The factors that are tried on each value. A pretrained encoder shares all parameters but its own limit.
BUILTIN_FACTORS = {
    "boundary_penalty": (0.95, 1.05),
    "builtin_max_cost": (0.9, 0.95, 1.05, 1.1),
    "transition_cost": (0.7, 1.4),
    "cepstral_weight": (0.7, 1.4),
}
PRETRAINED_FACTORS = {"pretrained_max_cost": (0.9, 0.95, 1.05, 1.1)}
MIN_GAIN_PERCENT = 0.2  # a smaller fall in the error rate does not change a parameter


def fit_parameters(
    household: Household, reference_path: Path, audio_paths: Sequence[str], collar_s: float
) -> tuple[ConversationParameters, float]:
    """Makes one pass over the parameters of the household's model, from the bundled values.

    Returns the best parameters and their diarization error rate in per cent.
    """
    settings, model = household.settings, household.gallery_loader.model
    references, gallery = load_references(reference_path, audio_paths), Gallery(settings, model, [])

    @cache
    def extract_all(boundary_penalty: float) -> list[RecordingFeatures | None]:
        recordings = (
            stream_file(Path(path), settings.audio.channel) for path in track_progress(audio_paths, "Embedding")
        )
        return [extract_features(blocks, settings.speech, model, gallery, boundary_penalty) for blocks in recordings]

    def measure_error(parameters: ConversationParameters) -> float:
        scorer = DiarizationScorer(collar_s)
        for reference, features in zip(references, extract_all(parameters.boundary_penalty), strict=True):
            scorer.add_file(reference, build_timeline(features, parameters) if features else [])
        return scorer.compute_results().der_percent

    best = load_parameters().conversation
    best_error = measure_error(best)
    for name, factors in (PRETRAINED_FACTORS if isinstance(model, PretrainedModel) else BUILTIN_FACTORS).items():
        candidates = [msgspec.structs.replace(best, **{name: round(getattr(best, name) * f, 3)}) for f in factors]
        error, candidate = min(zip(map(measure_error, candidates), candidates, strict=True), key=lambda pair: pair[0])
        if error < best_error - MIN_GAIN_PERCENT:
            best, best_error = candidate, error
    return best, best_error

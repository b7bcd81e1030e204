"""`edged-tools evaluate-vad`."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from edged.cli.options import JsonOption, get_settings
from edged.errors import EdgedError
from edged_tools.cli.evaluate import SpeakerPatternsOption
from edged_tools.cli.options import DirectoryArgument, NoisesOption


def evaluate_vad(
    context: typer.Context,
    directory: DirectoryArgument,
    speed: Annotated[float, typer.Option("--speed", min=0.5, max=2, help="Play the speech this much faster.")] = 1,
    noise_directory: NoisesOption = None,
    patterns: SpeakerPatternsOption = None,
    as_json: JsonOption = False,
) -> None:
    """For each speaker, how much of the speech that Silero VAD finds is found. With --noises, the false alarms too."""
    from edged_tools.data.dataset import read_speakers
    from edged_tools.evaluation.vad import count_false_alarms, measure_overlap
    from edged_tools.progress import track_progress
    from edged_tools.tables import Table
    from edged_tools.training.run import load_audio_directory

    settings, noises = get_settings(context).speech, load_audio_directory(noise_directory, ())
    if noise_directory and not noises:
        raise EdgedError(f"{noise_directory} holds no audio")
    speakers = track_progress(read_speakers(directory, patterns=patterns or ()).items(), "Detecting")
    overlaps = {name: measure_overlap(recordings, settings, speed) for name, recordings in speakers}
    recalls = {name: overlap.recall for name, overlap in overlaps.items() if overlap.silero_s}
    if not recalls:
        raise EdgedError(f"Silero VAD finds no speech in {directory}")
    false_alarms = count_false_alarms(noises, settings) if noises else None
    if as_json:
        results = {name: asdict(overlap) | {"recall": recalls.get(name)} for name, overlap in overlaps.items()}
        print(json.dumps({"speakers": results, "false_alarms": false_alarms and asdict(false_alarms)}))
        return
    rows = [
        [
            name,
            f"{overlap.silero_s:.1f}",
            f"{overlap.detected_s:.1f}",
            f"{recalls[name]:.1%}" if name in recalls else "",
        ]
        for name, overlap in overlaps.items()
    ]
    Table("Speech found", ["speaker", "Silero, s", "edged, s", "recall"], rows).show()
    print(f"Recall: mean {sum(recalls.values()) / len(recalls):.1%}, lowest {min(recalls.values()):.1%}.")
    if false_alarms:
        counts = f"{false_alarms.utterance_count} utterance(s) and {false_alarms.fragment_count} fragment(s)"
        print(f"False alarms: {counts} in {false_alarms.duration_s / 60:.1f} minutes.")

"""`edged-tools evaluate-trials`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from edged.cli.options import JsonOption, get_settings
from edged.errors import EdgedError
from edged_tools.cli.options import CostOption, TargetPriorOption, write_output

LIST_HELP = "Lines of `1|0 FILE FILE` (VoxCeleb) or `ID ID target|nontarget` (Kaldi)."


def evaluate_trials(
    context: typer.Context,
    list_path: Annotated[Path, typer.Argument(metavar="LIST", help=LIST_HELP)],
    audio_directory: Annotated[Path, typer.Argument(help="Holds the audio files, or a wav.scp.")],
    scores_path: Annotated[Path | None, typer.Option("--scores", help="Write `ID ID SCORE` for every trial.")] = None,
    spk2utt_path: Annotated[
        Path | None, typer.Option("--spk2utt", help="Kaldi's list of the utterances that enroll each speaker.")
    ] = None,
    job_count: Annotated[int, typer.Option("--jobs", help="Processes that embed files; -1 is one per core.")] = 1,
    cost_miss: CostOption = 1,
    cost_false_accept: CostOption = 1,
    target_prior: TargetPriorOption = 0.01,
    as_json: JsonOption = False,
) -> None:
    """Score a list of verification trials, and give its equal error rate and minDCF. The store is not changed."""
    from edged_tools.data.trial_lists import AudioIndex, find_trial_files, format_scores, read_kaldi_table, read_trials
    from edged_tools.evaluation.metrics import Costs
    from edged_tools.evaluation.trial_scoring import evaluate_trial_files

    settings, costs = get_settings(context), Costs(cost_miss, cost_false_accept, target_prior)
    if job_count == 0:
        raise EdgedError("--jobs must be a number of processes, or -1 for one per core, got 0")
    trials = read_trials(list_path)
    if scores_path and scores_path.exists() and scores_path.samefile(list_path):
        raise EdgedError(f"--scores would overwrite the trial list {list_path}")
    index = AudioIndex(audio_directory, read_kaldi_table(spk2utt_path) if spk2utt_path else {})
    trial_files, is_target = find_trial_files(trials, index, str(list_path)), [trial.is_target for trial in trials]
    results, scores = evaluate_trial_files(settings, trial_files, is_target, costs, job_count)
    if as_json:
        print(json.dumps(asdict(results)))
    else:
        results.build_table().show()
    if scores_path:
        write_output(scores_path, format_scores(trials, scores.tolist()))

"""The `edged-tools` command. Each subcommand imports its implementation when it runs, to keep startup fast."""

from collections.abc import Callable

from edged.cli.options import create_app, run_app
from edged_tools.cli import (
    adaptation,
    bench,
    calibrate,
    comparison,
    demo,
    diarization,
    evaluate,
    evaluate_trials,
    evaluate_vad,
    export,
    plot,
    train,
)

COMMANDS: dict[str, Callable[..., None]] = {
    "train": train.enroll_speakers,
    "calibrate": calibrate.calibrate_offset,
    "evaluate": evaluate.evaluate_model,
    "evaluate-trials": evaluate_trials.evaluate_trials,
    "evaluate-enrollment": evaluate.evaluate_enrollment,
    "evaluate-teaching": evaluate.evaluate_teaching,
    "evaluate-proxy": evaluate.evaluate_proxy,
    "evaluate-second-speaker": evaluate.evaluate_second_speaker,
    "evaluate-diarization": diarization.evaluate_diarization,
    "simulate-conversations": diarization.write_conversations,
    "evaluate-vad": evaluate_vad.evaluate_vad,
    "compare": evaluate.compare_quantizers,
    "plot": plot.plot_figures,
    "export": export.export_array,
    "bench": bench.run_benchmarks,
    "fit": train.train_weights,
    "fit-decision": calibrate.fit_decision,
    "fit-adaptation": adaptation.fit_adaptation,
    "fit-comparison": comparison.fit_comparison,
    "fit-conversations": diarization.fit_conversations,
    "fit-diarizer": calibrate.fit_diarizer,
    "demo": demo.start_demo,
}

app = create_app("Offline tools for edged: train, measure, plot and fit.")
for name, command in COMMANDS.items():
    app.command(name)(command)


def main() -> None:
    run_app(app, "edged-tools")

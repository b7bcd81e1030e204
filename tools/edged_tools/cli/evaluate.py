"""The subcommands that measure accuracy: `edged-tools evaluate`, `evaluate-*` and `compare`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edged.cli.options import JsonOption, get_settings
from edged.errors import EdgedError
from edged_tools.cli.options import (
    CostOption,
    DirectoryArgument,
    TargetPriorOption,
    TestDirectoryArgument,
    get_fold_paths,
    write_output,
)

if TYPE_CHECKING:
    from edged_tools.evaluation.days import DaySimulator
    from edged_tools.evaluation.households import HouseholdPlan

DAY_HELP = "Instead, let households adapt to a day: visitors, alike, silent-member, television or month."
EnrollSecondsOption = Annotated[
    float | None, typer.Option("--enroll-seconds", min=1, help="How much of each speaker to enroll.")
]
TestSecondsOption = Annotated[
    float | None, typer.Option("--test-seconds", min=0.2, help="Cut or join test speech into clips this long.")
]
HouseholdSizeOption = Annotated[int, typer.Option("--household", min=1, help="How many people are enrolled at a time.")]
ImpostorClipsOption = Annotated[int, typer.Option("--strangers", min=0, help="Impostors' clips for each household.")]
RirOption = Annotated[Path | None, typer.Option("--room", help="The impulse response of the room.")]
NoiseOption = Annotated[Path | None, typer.Option("--noise", help="A noise that is added in the room.")]
MaxClipsOption = Annotated[int, typer.Option("--commands", min=1, help="The maximum number of test clips.")]
SpeakerPatternsOption = Annotated[
    list[str] | None, typer.Option("--speaker", metavar="GLOB", help="Only the speakers whose names match.")
]


def _report_days(
    simulator: DaySimulator, days: list[str], plan: HouseholdPlan, plot_path: Path | None, as_json: bool
) -> None:
    from edged_tools.evaluation.days import build_day_table

    if plot_path:  # imported now, so that a missing extra is reported before the slow evaluation
        from edged_tools.plots import learning_curve, render_figure
    for day in days:
        results = simulator.run_day(day, plan, with_curve=bool(plot_path))
        if as_json:
            print(json.dumps(asdict(results)))
        else:
            build_day_table(results).show()
        if plot_path and results.curve:
            write_output(plot_path, render_figure(learning_curve.plot_learning_curve(results)))


def evaluate_model(
    context: typer.Context,
    directory: DirectoryArgument,
    test_directory: TestDirectoryArgument = None,
    enroll_s: EnrollSecondsOption = None,
    test_s: TestSecondsOption = None,
    household_size: Annotated[
        int, typer.Option("--household", min=0, help="Also stream households of this many people.")
    ] = 0,
    round_count: Annotated[
        int, typer.Option("--rounds", min=1, help="How often to partition the speakers into households.")
    ] = 1,
    impostor_clip_count: ImpostorClipsOption = 200,
    conversations: Annotated[
        bool, typer.Option("--conversations", help="Also stream pairs of enrolled speakers with no pause.")
    ] = False,
    conditions: Annotated[
        list[str] | None,
        typer.Option(
            "--condition", metavar="NAME", help="Also stream households in this condition, such as telephone."
        ),
    ] = None,
    fold_directory: Annotated[
        Path | None,
        typer.Option("--crossed", help="Test each half of the speakers with the other's fit, from fit-decision."),
    ] = None,
    rir_path: Annotated[Path | None, typer.Option("--room", help="An impulse response to apply to all audio.")] = None,
    noise_path: Annotated[Path | None, typer.Option("--noise", help="A noise to add to all audio.")] = None,
    snr_db: float = 15,
    cost_miss: CostOption = 10,
    cost_false_accept: CostOption = 1,
    target_prior: TargetPriorOption = 0.01,
    baselines: Annotated[
        list[str] | None, typer.Option("--peer", help="Also score resemblyzer or sherpa-onnx.")
    ] = None,
    html_path: Annotated[Path | None, typer.Option("--html", help="Write a report with plots.")] = None,
    csv_path: Annotated[Path | None, typer.Option("--csv", help="Write the score of every trial.")] = None,
    days: Annotated[list[str] | None, typer.Option("--day", metavar="NAME", help=DAY_HELP)] = None,
    extra_directory: Annotated[Path | None, typer.Option("--also-heard", help="More speech for --day.")] = None,
    has_clean_enrollment: Annotated[
        bool, typer.Option("--clean-enrollment", help="Apply --room and --noise only to the test speech.")
    ] = False,
    plot_path: Annotated[Path | None, typer.Option("--plot", help="Draw --day visitors to this PNG file.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Measure how well speakers are told apart. The store is not changed."""
    from edged.backend.calibration import read_coefficients
    from edged_tools.data.dataset import Dataset, apply_room, load_dataset
    from edged_tools.evaluation.days import DaySimulator, validate_days
    from edged_tools.evaluation.households import HouseholdPlan
    from edged_tools.evaluation.metrics import Costs
    from edged_tools.evaluation.run import build_tables, run_evaluation, validate_conditions
    from edged_tools.tables import render_html_page

    settings, costs = get_settings(context), Costs(cost_miss, cost_false_accept, target_prior)
    if html_path:  # imported now, so that a missing extra is reported before the slow evaluation
        from edged_tools.plots import error_rates, render_figure
    validate_conditions(conditions or ())
    fold_coefficients = list(map(read_coefficients, get_fold_paths(fold_directory)))
    if (plot_path and "visitors" not in (days or ())) or (extra_directory and not days):
        raise EdgedError("--plot needs --day visitors, and --also-heard needs --day")
    if days and (conditions or conversations or fold_directory or baselines or html_path or csv_path):
        raise EdgedError(
            "--day cannot be combined with --condition, --conversations, --crossed, --peer, --html or --csv"
        )
    validate_days(days or ())
    clean = load_dataset(directory, test_directory, enroll_s, test_s)
    in_room = apply_room(clean, rir_path, noise_path, snr_db)
    dataset = Dataset(clean.enroll, in_room.test) if has_clean_enrollment else in_room
    default_size = 5 if conditions or days else 0
    plan = HouseholdPlan(household_size or default_size, round_count, impostor_clip_count, conversations)
    if days:
        extra = Dataset({}, load_dataset(directory, extra_directory, None, test_s).test if extra_directory else {})
        extra_clips = apply_room(extra, rir_path, noise_path, snr_db).test
        _report_days(DaySimulator(settings, dataset, extra_clips, in_room.enroll), days, plan, plot_path, as_json)
        return
    results, scores_by_system, format_csv = run_evaluation(
        settings, dataset, costs, baselines or (), plan, conditions or (), fold_coefficients
    )
    tables = build_tables(results)
    if as_json:
        print(json.dumps(asdict(results)))
    else:
        for table in tables:
            table.show()
    if csv_path:
        write_output(csv_path, format_csv(clean.test_origins))
    if html_path:
        rates_png = render_figure(error_rates.plot_error_rates(scores_by_system["edged"]))
        det_png = render_figure(error_rates.plot_det_curves(scores_by_system, costs))
        images = {"False accepts and rejections against threshold": rates_png, "Detection error trade-off": det_png}
        write_output(html_path, render_html_page("edged evaluation", tables, images))


def evaluate_enrollment(
    context: typer.Context,
    directory: DirectoryArgument,
    test_directory: TestDirectoryArgument = None,
    rir_path: RirOption = None,
    noise_path: NoiseOption = None,
    snr_db: float = 15,
    parts: Annotated[
        list[str] | None, typer.Option("--part", help="Only one-voice, additions, two-voices or groups.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Enroll mixtures of two speakers unchecked, to compare.")
    ] = False,
) -> None:
    """Measure what the check of enrollments accepts and what it refuses. The store is not changed."""
    from edged_tools.data.dataset import apply_room, load_dataset
    from edged_tools.evaluation.enrollment import measure_validation, validate_parts

    settings = get_settings(context)
    validate_parts(parts or ())
    dataset = apply_room(load_dataset(directory, test_directory, None, None), rir_path, noise_path, snr_db)
    measure_validation(settings, dataset, parts or (), force).show()


def evaluate_teaching(
    context: typer.Context,
    directory: DirectoryArgument,
    test_directory: TestDirectoryArgument = None,
    rir_path: RirOption = None,
    noise_path: NoiseOption = None,
    snr_db: float = 15,
    test_s: TestSecondsOption = None,
    held_out_count: Annotated[
        int, typer.Option("--held-out", min=1, help="Clips of each speaker that are only tested.")
    ] = 6,
    clip_limits: Annotated[
        list[int] | None, typer.Option("--clips", min=1, help="How many to teach; by default 1, 5 and 20.")
    ] = None,
    household_size: HouseholdSizeOption = 5,
    impostor_clip_count: ImpostorClipsOption = 200,
) -> None:
    """Measure what teaching missed clips gains, in a different room from that of the enrollment."""
    from edged_tools.data.dataset import Dataset, apply_room, load_dataset
    from edged_tools.evaluation.teaching import TeachingPlan, measure_teaching

    settings, dataset = get_settings(context), load_dataset(directory, test_directory, None, test_s)
    room_test = apply_room(Dataset({}, dataset.test), rir_path, noise_path, snr_db).test
    plan = TeachingPlan(household_size, held_out_count, sorted({*(clip_limits or (1, 5, 20))}), impostor_clip_count)
    measure_teaching(settings, Dataset(dataset.enroll, room_test), plan).show()


def evaluate_proxy(
    context: typer.Context,
    directory: DirectoryArgument,
    test_directory: TestDirectoryArgument = None,
    household_size: HouseholdSizeOption = 5,
    max_clips: MaxClipsOption = 1000,
    upstream: Annotated[
        str | None, typer.Option(metavar="tcp://HOST:PORT", help="A Wyoming server, to check the transcripts too.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Measure how often the proxy identifies a command's speaker, alone and with others. The store is not changed."""
    from edged_tools.data.dataset import load_dataset
    from edged_tools.evaluation.proxy import create_transcriber, evaluate_commands
    from edged_tools.tables import Table

    settings, dataset = get_settings(context), load_dataset(directory, test_directory, None, None)
    transcribe = create_transcriber(upstream) if upstream else None
    outcomes = evaluate_commands(settings, dataset, household_size, max_clips, transcribe)
    counts = [(measure, sum(trials), len(trials)) for measure, trials in outcomes.items()]
    if as_json:
        print(json.dumps({measure: {"count": count, "of": total} for measure, count, total in counts}))
    else:
        rows = [[measure, f"{count / total:.1%}", str(total)] for measure, count, total in counts]
        Table(f"{settings.model}: commands in households of {household_size}", ["measure", "rate", "of"], rows).show()


def evaluate_second_speaker(
    context: typer.Context,
    directory: DirectoryArgument,
    test_directory: TestDirectoryArgument = None,
    household_size: HouseholdSizeOption = 5,
    max_clips: MaxClipsOption = 1000,
    patterns: SpeakerPatternsOption = None,
    interfaces: Annotated[list[str] | None, typer.Option("--interface", help="Only proxy, claim or verify.")] = None,
    rir_path: RirOption = None,
    noise_path: NoiseOption = None,
    snr_db: float = 15,
    as_json: JsonOption = False,
) -> None:
    """Measure how often a member's name stays on audio in which a stranger speaks too. The store is not changed."""
    from edged.audio.files import read_file
    from edged.errors import EdgedError
    from edged_tools.data.dataset import load_dataset
    from edged_tools.evaluation.second_speaker import INTERFACES, Room, measure_second_speaker
    from edged_tools.tables import Table

    settings, interfaces = get_settings(context), list(dict.fromkeys(interfaces or INTERFACES))
    if unknown := [key for key in interfaces if key not in INTERFACES]:
        raise EdgedError(f"--interface must be one of {', '.join(INTERFACES)}, got {unknown[0]!r}")
    rir, noise = (read_file(path) if path else None for path in (rir_path, noise_path))
    dataset = load_dataset(directory, test_directory, None, None, patterns or ())
    outcomes = measure_second_speaker(
        settings, dataset, Room(rir, noise, snr_db), interfaces, household_size, max_clips
    )
    if as_json:
        counts = {
            measure: {key: {"count": sum(trials), "of": len(trials)} for key, trials in by_interface.items()}
            for measure, by_interface in outcomes.items()
        }
        print(json.dumps(counts))
        return

    def format_rate(trials: list[bool]) -> str:
        return f"{sum(trials) / len(trials):.1%} of {len(trials)}" if trials else ""

    rows = [[measure, *(format_rate(outcomes[measure][key]) for key in interfaces)] for measure in outcomes]
    Table(f"{settings.model}: households of {household_size}", ["measure", *interfaces], rows).show()


def compare_quantizers(
    context: typer.Context,
    directory: DirectoryArgument,
    test_directory: TestDirectoryArgument = None,
    enroll_s: EnrollSecondsOption = None,
    test_s: TestSecondsOption = None,
    as_printed: Annotated[bool, typer.Option("--as-printed", help="Also run NFVQ with the paper's errors.")] = False,
    markdown_path: Annotated[Path | None, typer.Option("--markdown", help="Write the tables to this file.")] = None,
    det_path: Annotated[Path | None, typer.Option("--det", help="Draw the DET curves to this PNG file.")] = None,
    as_json: JsonOption = False,
) -> None:
    """The papers' table: every quantizer with every filter shape, under both scorings."""
    from edged_tools.data.dataset import load_dataset
    from edged_tools.evaluation import quantizers
    from edged_tools.evaluation.metrics import Costs
    from edged_tools.evaluation.trials import PreparedDataset

    settings = get_settings(context)
    if det_path:  # imported now, so that a missing extra is reported before the slow evaluation
        from edged_tools.plots import error_rates, render_figure
    prepared = PreparedDataset(load_dataset(directory, test_directory, enroll_s, test_s), settings.speech)
    runs = list(quantizers.evaluate_quantizers(prepared, settings))
    results = [result for result, _ in runs]
    variant_results = list(quantizers.evaluate_nfvq_variants(prepared, settings)) if as_printed else []
    tables, conclusion = quantizers.build_tables(results, variant_results), quantizers.format_conclusion(results)
    if as_json:
        print("\n".join(json.dumps(asdict(result)) for result in results + variant_results))
    else:
        for table in tables:
            table.show()
        print(conclusion)
    if markdown_path:
        write_output(markdown_path, quantizers.render_markdown(prepared, settings, tables, conclusion))
    if det_path:
        scores_by_system = {
            f"{result.quantizer}, {result.filter}": scores for result, scores in runs if result.scoring == "normalised"
        }
        write_output(det_path, render_figure(error_rates.plot_det_curves(scores_by_system, Costs())))

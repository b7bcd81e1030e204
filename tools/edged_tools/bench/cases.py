"""The benchmark cases of `edged-tools bench`."""

import logging
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from edged.audio import RATE_HZ, FloatArray
from edged.config.loader import to_environment
from edged.config.settings import Settings, WebSettings, WyomingSettings
from edged.errors import EdgedError
from edged.household import Household
from edged.store.store import Store
from edged.web.tokens import create_token
from edged.weights.onnx_files import get_campplus_path
from edged_tools import baselines
from edged_tools.bench import event_loop, http_latency, inputs, python_api, web_client
from edged_tools.bench.processes import ResourceUsage, measure_process
from edged_tools.bench.proxy_latency import Workload, measure_added_latency_ms
from edged_tools.bench.results import (
    BenchmarkResult,
    add_baseline_ratio,
    add_latencies,
    compute_median_result,
    create_result,
)
from edged_tools.bench.web_client import WebClient
from edged_tools.fakes.rtsp import FakeCamera
from edged_tools.fakes.wyoming import FakeSttServer, find_free_port

log = logging.getLogger(__name__)

INPUT_OK_MESSAGE = "input ok"  # the daemon logs this for each source that delivers audio


@dataclass(frozen=True, slots=True)
class BenchmarkSizes:
    """The audio durations and the counts that scale the cases."""

    default_s: int
    long_s: int
    realtime_s: int
    max_speaker_count: int
    proxy_round_count: int
    baseline_round_count: int


FULL_SIZES, QUICK_SIZES = BenchmarkSizes(1080, 10_800, 60, 1000, 60, 5), BenchmarkSizes(30, 300, 15, 50, 10, 1)


class Benchmark:
    """Creates stores and audio in `directory`. Each `measure_*` method yields the results of one suite.

    `speaker_audio` holds 30 s of 16 kHz samples per speaker. With `use_mqtt`, the daemon publishes to the broker.
    """

    def __init__(
        self,
        settings: Settings,
        directory: Path,
        sizes: BenchmarkSizes,
        speaker_audio: list[FloatArray],
        use_mqtt: bool,
    ) -> None:
        base_settings = replace(settings, microphone=True, sources=(), wyoming=WyomingSettings(), web=WebSettings())
        self._settings = base_settings.with_changes(
            node="edged-bench", model_file=get_campplus_path(settings), mqtt={"discovery": False}
        )
        self._directory, self._sizes, self._speaker_audio = directory, sizes, speaker_audio
        self._run_arguments = ["run", "--json", *([] if use_mqtt else ["--no-mqtt"])]
        self._signals = inputs.generate_signals(speaker_audio)
        self._config_path = directory / "empty.toml"
        self._config_path.touch()
        for speaker_count in (1, 10, sizes.max_speaker_count):
            inputs.populate_store(self._get_store_settings(speaker_count), speaker_audio, speaker_count)

    def _get_store_settings(self, speaker_count: int) -> Settings:
        return self._settings.with_changes(data_dir=self._directory / f"store-{speaker_count}")

    def _build_environment(self, speaker_count: int = 10, **overrides: object) -> dict[str, str]:
        settings = self._get_store_settings(speaker_count).with_changes(**overrides)
        return os.environ | {"OPENBLAS_NUM_THREADS": "1"} | to_environment(settings)

    def _run_cli(
        self,
        arguments: Sequence[object],
        speaker_count: int = 10,
        stdin_blocks: Iterable[bytes] = (),
        on_ready: Callable[[], object] | None = None,
        module: str = "edged",
        **overrides: object,
    ) -> ResourceUsage:
        environment = self._build_environment(speaker_count, **overrides)
        command = [sys.executable, "-m", module, "--config", self._config_path, *arguments]
        return measure_process(list(map(str, command)), environment, stdin_blocks, on_ready)

    def _run_self_timed(
        self, case: str, module: str, arguments: Sequence[object], stdin_blocks: Iterable[bytes] = ()
    ) -> BenchmarkResult:
        """Runs a `module` whose output ends with its CPU-seconds per second of audio."""
        command = [sys.executable, "-m", module, *map(str, arguments)]
        usage = measure_process(command, self._build_environment(), stdin_blocks)
        return replace(create_result(case, usage), cpu_per_audio_s=float(usage.output.split()[-1]))

    def measure_commands(self) -> Iterator[BenchmarkResult]:
        """Measures the one-shot commands, including their startup."""
        directory, speech = self._directory, self._signals["speech"]
        long_s, max_count = self._sizes.long_s, self._sizes.max_speaker_count
        speakers_directory, export_path = directory / "speakers", directory / "export.zip"
        for index, samples in enumerate(self._speaker_audio):
            (speakers_directory / str(index)).mkdir(parents=True)
            enrollment_path = inputs.write_wav(speakers_directory / str(index) / "0.wav", samples, 30)
        one_second_path = inputs.write_wav(directory / "one-second.wav", self._speaker_audio[0], 1)
        three_seconds_path = inputs.write_wav(directory / "three-seconds.wav", self._speaker_audio[0], 3)
        long_path = inputs.write_wav(directory / "long.wav", speech, long_s)
        monologue_path = inputs.write_wav(directory / "monologue.wav", self._speaker_audio[1], long_s // 10)
        multichannel_path = inputs.write_wav(directory / "multichannel.wav", speech, long_s // 30, 48_000, 6)
        # (case, arguments, speaker count). The count selects the store; stores 0 and -1 start empty.
        cases: list[tuple[str, list[object], int]] = [
            ("--help", ["--help"], 10),
            ("enroll: 30 s", ["enroll", "someone", enrollment_path], 0),
            (f"enroll: a file of {long_s // 10} s", ["enroll", "another", monologue_path], 0),
            *(
                (f"identify: 1 s, {speaker_count} enrolled", ["identify", one_second_path], speaker_count)
                for speaker_count in (1, 10, max_count)
            ),
            (f"identify: {long_s} s", ["identify", long_path], 10),
            (f"identify: {long_s // 30} s, 48 kHz × 6", ["identify", multichannel_path], 10),
            ("verify: 3 s", ["verify", inputs.format_speaker_name(0), three_seconds_path], 10),
            (f"speakers list: {max_count} enrolled", ["speakers", "list"], max_count),
            ("speakers export: 10 enrolled", ["speakers", "export", export_path], 10),
            ("speakers import: 10", ["speakers", "import", export_path], 0),
        ]
        for case, arguments, speaker_count in cases:
            yield create_result(case, self._run_cli(arguments, speaker_count))
        usage = self._run_cli(["train", speakers_directory], -1, module="edged_tools")
        yield create_result(f"edged-tools train: {len(self._speaker_audio)} speakers", usage)

    def measure_listening_loop(self) -> Iterator[BenchmarkResult]:
        """Measures `edged run` on piped audio, and on the microphone if one is available."""
        sizes = self._sizes
        for signal_name in self._signals:
            yield self._measure_pipe(signal_name, sizes.default_s)
        yield self._measure_pipe("speech", sizes.long_s)
        for speaker_count in (1, sizes.max_speaker_count):
            yield self._measure_pipe("speech", sizes.default_s, speaker_count)
        yield self._measure_pipe("speech", sizes.default_s, rate_hz=48_000, channels=6)
        try:
            usage = self._run_cli(self._run_arguments, on_ready=lambda: time.sleep(sizes.realtime_s))
            if INPUT_OK_MESSAGE not in usage.output:
                raise EdgedError("there is no input device, or the service is using it")
            yield create_result("run: the microphone, whatever it hears", usage, sizes.realtime_s, realtime=True)
        except EdgedError as error:
            log.info("skipping the microphone case: %s", error)

    def _measure_pipe(
        self, signal_name: str, duration_s: int, speaker_count: int = 10, rate_hz: int = RATE_HZ, channels: int = 1
    ) -> BenchmarkResult:
        blocks = inputs.generate_pcm(self._signals[signal_name], duration_s, rate_hz, channels)
        arguments = [*self._run_arguments, "--input", "-"]
        usage = self._run_cli(arguments, speaker_count, blocks, audio={"rate_hz": rate_hz, "channels": channels})
        format_label = f", {rate_hz // 1000} kHz × {channels}" if channels > 1 else ""
        case = f"run: {duration_s} s of {signal_name}, {speaker_count} enrolled{format_label}"
        return create_result(case, usage, duration_s)

    def measure_python_api(self) -> Iterator[BenchmarkResult]:
        """Measures `Stream.push` with 10 ms blocks, and with all the audio in one call."""
        path = inputs.write_wav(self._directory / "minute.wav", self._signals["speech"], 60)
        for total_s, block_s in ((self._sizes.long_s // 30, 0.01), (self._sizes.long_s // 3,) * 2):
            case = f"API: {total_s} s of speech, pushed {block_s:g} s at a time"
            yield self._run_self_timed(case, python_api.__name__, [self._config_path, path, total_s, block_s])

    def measure_event_loop(self) -> Iterator[BenchmarkResult]:
        """Measures the lag of an asyncio loop that hands 20 ms frames to `Stream.push` in a worker, in real time."""
        path = inputs.write_wav(self._directory / "agent.wav", self._signals["speech"], self._sizes.realtime_s)
        for worker_type in event_loop.WORKER_TYPES:
            command = [sys.executable, "-m", event_loop.__name__, str(self._config_path), str(path), worker_type]
            usage = measure_process(command, self._build_environment())
            percentile_ms, max_ms = map(float, usage.output.split()[-2:])
            case = f"asyncio: {self._sizes.realtime_s} s of speech, worker: {worker_type}"
            yield replace(create_result(case, usage), loop_lag_ms=(percentile_ms, max_ms))

    def measure_proxy(self) -> Iterator[BenchmarkResult]:
        """Measures the Wyoming proxy's resource usage and added latency, with a fake upstream server."""
        round_count, burst = self._sizes.proxy_round_count, Workload(3, 0, realtime=False)
        yield self._measure_workload(Workload(), round_count)
        yield self._measure_workload(Workload(silence_s=0), round_count)
        yield self._measure_workload(Workload(silence_s=0, server_delay_s=0.5), round_count // 3)
        yield self._measure_workload(Workload(concurrency=10), round_count // 5)
        yield self._measure_workload(burst, round_count)
        yield self._measure_workload(burst, round_count, self._sizes.max_speaker_count)
        yield self._measure_workload(replace(burst, speech_s=59), round_count // 5)
        yield self._measure_workload(Workload(), round_count // 3, speaker_only=True)

    def _measure_workload(
        self, workload: Workload, round_count: int, speaker_count: int = 10, speaker_only: bool = False
    ) -> BenchmarkResult:
        proxy_port, added_ms = find_free_port(), list[float]()
        with closing(FakeSttServer(delay_s=workload.server_delay_s)) as server:

            def send_requests() -> None:
                audio = self._speaker_audio, self._signals["silence"]
                added_ms.extend(measure_added_latency_ms(workload, proxy_port, server.port, *audio, round_count))

            addresses = {"listen": f"tcp://127.0.0.1:{proxy_port}", "upstream": f"tcp://127.0.0.1:{server.port}"}
            wyoming = addresses | {"zeroconf": False, "speaker_only": speaker_only}
            arguments = [*self._run_arguments, "--no-microphone"]
            usage = self._run_cli(arguments, speaker_count, on_ready=send_requests, wyoming=wyoming)
        case = f"proxy: {workload}, {speaker_count} enrolled{', speaker_only' * speaker_only}"
        result = create_result(case, usage, len(added_ms) * (workload.speech_s + workload.silence_s))
        return add_latencies(result, added_ms)

    def measure_http_api(self) -> Iterator[BenchmarkResult]:
        """Measures the latency that HTTP adds to the library's identification of a 3 s file."""
        household, port, added_ms = Household(self._get_store_settings(10)), find_free_port(), list[float]()
        token, round_count = create_token(household.store, "bench"), 5 * self._sizes.proxy_round_count
        wav = inputs.write_wav(self._directory / "request.wav", self._speaker_audio[0], 3).read_bytes()
        usage = self._run_cli(
            [*self._run_arguments, "--no-microphone"],
            on_ready=lambda: added_ms.extend(
                http_latency.measure_added_latency_ms(household, port, token, wav, round_count)
            ),
            web={"listen": f"127.0.0.1:{port}"},
        )
        yield add_latencies(create_result("POST /v1/identify: 3 s, 10 enrolled", usage), added_ms)

    def measure_cameras(self) -> Iterator[BenchmarkResult]:
        """Measures RTSP sources in real time at 8 kHz, the rate of most cameras. Each result covers all cameras."""
        duration_s, speech = self._sizes.realtime_s, self._signals["speech"]
        sparse_speech = inputs.generate_sparse_speech(self._speaker_audio, self._signals["silence"], duration_s)
        cases = (1, "a fifth", sparse_speech), (8, "a fifth", sparse_speech), (8, "all", speech)
        for camera_count, fraction_label, samples in cases:
            with ExitStack() as stack:
                cameras = [FakeCamera(np.roll(samples, 2 * RATE_HZ * index), 8_000) for index in range(camera_count)]
                urls = [stack.enter_context(closing(camera)).url for camera in cameras]
                sources = [{"name": f"edged-bench-{index}", "url": url} for index, url in enumerate(urls)]
                arguments = [*self._run_arguments, "--no-microphone"]
                usage = self._run_cli(arguments, on_ready=lambda: time.sleep(duration_s), sources=sources)
            if (ok_count := usage.output.count(INPUT_OK_MESSAGE)) < camera_count:
                raise EdgedError(f"only {ok_count} of {camera_count} cameras delivered audio: {usage.output[-300:]}")
            case = f"{camera_count} camera(s): {duration_s} s, {fraction_label} of it speech"
            yield create_result(case, usage, duration_s, realtime=True)

    def measure_web_page(self) -> Iterator[BenchmarkResult]:
        """Measures actions on the web page. `wall_s` is the user's latency; CPU time and memory are the daemon's."""
        max_count, teaching_label = self._sizes.max_speaker_count, "teach a clip until it counts"
        inputs.populate_store(self._get_store_settings(5), self._speaker_audio, 5)
        yield self._measure_action(f"{teaching_label}: a member with 30 s", WebClient.time_teaching, 5)
        web_client.fill_to_speech_limit(Store(self._get_store_settings(5).data_dir))
        yield self._measure_action(f"{teaching_label}: a member with 600 s", WebClient.time_teaching, 5)
        yield self._measure_action(f"{teaching_label}: {max_count} enrolled", WebClient.time_teaching, max_count)
        yield self._measure_action(f"page: open it, {max_count} enrolled", WebClient.time_page_load, max_count)
        yield self._measure_action(f"page: one poll, {max_count} enrolled", WebClient.time_polling, max_count)
        case = f"page: group {web_client.IMPOSTOR_CLIP_COUNT} clips of strangers"
        yield self._measure_action(case, WebClient.time_clustering, 1)

    def _measure_action(
        self, case: str, time_action: Callable[[WebClient], float], speaker_count: int
    ) -> BenchmarkResult:
        latencies_s = list[float]()
        with closing(FakeSttServer()) as server:
            store = Store(self._get_store_settings(speaker_count).data_dir)
            client = WebClient(store, self._speaker_audio, server.port)
            usage = self._run_cli(
                [*self._run_arguments, "--no-microphone"],
                speaker_count,
                on_ready=lambda: latencies_s.append(time_action(client)),
                **client.daemon_settings,
            )
        return create_result(case, replace(usage, wall_s=latencies_s[0], cpu_s=usage.listening_cpu_s or 0))

    def measure_baselines(self) -> Iterator[BenchmarkResult]:
        """Measures each installed baseline and each model on the same audio. Each result is a median of rounds."""
        rounds = [list(self._measure_baseline_round()) for _ in range(self._sizes.baseline_round_count)]
        return map(compute_median_result, zip(*rounds, strict=True))

    def _measure_baseline_round(self) -> Iterator[BenchmarkResult]:
        """Runs each in turn unthrottled, and then all at once in real time, under the same load on the host."""
        pcm_path, duration_s, speech = self._directory / "speech.pcm", self._sizes.realtime_s, self._signals["speech"]
        pcm_path.write_bytes(b"".join(inputs.generate_pcm(speech, 60)))
        sparse_speech = inputs.generate_sparse_speech(self._speaker_audio, self._signals["silence"], duration_s)
        sparse_pcm = list(inputs.generate_pcm(sparse_speech, duration_s))
        models = dict.fromkeys([self._settings.model, *["campplus"] * get_campplus_path(self._settings).is_file()])
        arguments = [*self._run_arguments, "--input", "-"]

        offline_results = {
            name: self._measure_baseline(f"{name}: one pass over the speech", name, pcm_path)
            for name in baselines.BASELINE_NAMES
        }
        yield from filter(None, offline_results.values())
        for model in models:
            usage = self._run_cli(arguments, stdin_blocks=inputs.generate_pcm(speech, 4 * duration_s), model=model)
            result = create_result(f"{model}: the same speech", usage, 4 * duration_s)
            yield add_baseline_ratio(result, offline_results["sherpa-onnx"])

        case, name = f"{duration_s} s in real time, a fifth of it speech", baselines.STREAMING_BASELINE_NAME
        with ThreadPoolExecutor() as pool:
            futures = {}
            for index, model in enumerate(models):  # two nodes with one name would disconnect each other
                pcm, node = inputs.throttle_pcm(sparse_pcm), f"edged-bench-{index}"
                futures[model] = pool.submit(self._run_cli, arguments, stdin_blocks=pcm, model=model, node=node)
            baseline = self._measure_baseline(f"{name}: {case}", name, stdin_blocks=inputs.throttle_pcm(sparse_pcm))
        if baseline:
            yield baseline
        for model, future in futures.items():
            result = create_result(f"{model}: {case}", future.result(), duration_s, realtime=True)
            yield add_baseline_ratio(result, baseline)

    def _measure_baseline(
        self, case: str, name: str, *paths: Path, stdin_blocks: Iterable[bytes] = ()
    ) -> BenchmarkResult | None:
        """Returns None if the baseline `name` is not installed."""
        arguments = [name, self._settings.model_file, *paths]
        try:
            return self._run_self_timed(case, baselines.__name__, arguments, stdin_blocks)
        except EdgedError as error:
            log.info("%s", error)
            return None


# The keys are the values of `--only`, in the default order.
SUITES: dict[str, Callable[[Benchmark], Iterator[BenchmarkResult]]] = {
    "commands": Benchmark.measure_commands,
    "loop": Benchmark.measure_listening_loop,
    "library": Benchmark.measure_python_api,
    "asyncio": Benchmark.measure_event_loop,
    "proxy": Benchmark.measure_proxy,
    "http": Benchmark.measure_http_api,
    "cameras": Benchmark.measure_cameras,
    "teaching": Benchmark.measure_web_page,
    "peers": Benchmark.measure_baselines,
}


def run_bench(
    settings: Settings, quick: bool, speakers_directory: Path | None, use_mqtt: bool, suite_names: Sequence[str]
) -> Iterator[BenchmarkResult]:
    """Yields the results of the suites in `suite_names`, or of all suites if it is empty.

    The audio comes from `speakers_directory`, or from the demo clips if that is None. `quick` selects `QUICK_SIZES`.
    """
    if unknown_names := set(suite_names) - set(SUITES):
        raise EdgedError(f"--only must be one of {', '.join(SUITES)}, got {unknown_names.pop()!r}")
    with tempfile.TemporaryDirectory(prefix="edged-bench-") as directory:
        sizes, speaker_audio = QUICK_SIZES if quick else FULL_SIZES, inputs.load_speaker_audio(speakers_directory)
        benchmark = Benchmark(settings, Path(directory), sizes, speaker_audio, use_mqtt)
        for name in suite_names or SUITES:
            yield from SUITES[name](benchmark)

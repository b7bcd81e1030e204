"""The settings, as one frozen dataclass per section. docs/settings.md describes each key."""

import hashlib
import os
import socket
from collections.abc import Callable
from dataclasses import field
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Literal

from annotated_types import Interval, Len

from edged.config.addresses import parse_camera_url, parse_host_and_port, parse_tcp_address
from edged.config.validation import SettingsSection, Validator

MAX_CEPSTRA = 32  # the number of cepstral coefficients in the bundled cohort
MAX_SOURCES = 32
MODEL_NAMES = ("hybrid", "cepstral", "campplus")
DEVICE_ID_FILES = (Path("/etc/machine-id"), Path("/proc/device-tree/serial-number"))


def _validate_topic_level(text: str) -> str:
    if not text.isprintable() or set(text) & set("/+#"):
        raise ValueError("it is part of a topic, so it cannot hold /, +, # or control characters")
    return text


def _require_parsable(parse: Callable[[str], object]) -> Validator:
    def validate_text(text: str) -> str:
        parse(text.strip())
        return text.strip()

    return Validator(validate_text)


TcpUri = Annotated[str, _require_parsable(parse_tcp_address)]
FeatureRate = Literal[8_000, 16_000]
Lowercase = Validator(lambda value: value.strip().lower() if isinstance(value, str) else value, before=True)
AbsolutePath = Annotated[Path, Validator(lambda path: path.expanduser().absolute())]
TopicLevel = Annotated[str, Len(1, 64), Validator(_validate_topic_level)]


def _get_default_data_dir() -> Path:
    import platformdirs  # imported lazily to save memory: the daemon process always receives `data_dir`

    return platformdirs.user_data_path("edged")


def _normalize_model(model: str) -> str:
    if model.lower().endswith(".onnx"):
        return str(Path(model).expanduser().absolute())
    if model.strip().lower() not in MODEL_NAMES:
        raise ValueError(f"it must be {', '.join(MODEL_NAMES)} or the path of an .onnx file")
    return model.strip().lower()


class AudioSettings(SettingsSection):
    """The input device and its format. `channel` is the 0-based index of the channel to use.

    `ca_file` and `tls_verify` apply to an rtsps camera: in the `audio` section, the one of `edged run --input`.
    """

    device: str | None = None
    channel: Annotated[int, Interval(ge=0)] | None = None
    rate_hz: Annotated[int, Interval(ge=8_000, le=384_000)] | None = None
    channels: Annotated[int, Interval(ge=1, le=32)] | None = None
    ca_file: AbsolutePath | None = None
    tls_verify: bool = True

    def __post_init__(self) -> None:
        if self.ca_file and not self.tls_verify:
            raise ValueError("ca_file has no effect with tls_verify = false; remove one of them")


class SourceSettings(AudioSettings):
    """An additional source with its own node `name`: an RTSP camera (`url`) or a microphone (`device`)."""

    name: TopicLevel
    url: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if bool(self.url) == bool(self.device):
            raise ValueError("a source needs either a url, for a camera, or a device, for a microphone")
        camera_url = parse_camera_url(self.url) if self.url else None
        if camera_url and (self.rate_hz or self.channels):
            raise ValueError("a camera chooses its own rate_hz and channels")
        if self.ca_file and not (camera_url and camera_url.uses_tls):
            raise ValueError("ca_file needs a url that starts with rtsps://")


class FeatureSettings(SettingsSection):
    """MFCC extraction. The fields' names and order are part of a stored calibration's fingerprint."""

    rate_hz: Annotated[FeatureRate, Validator(lambda value: int(str(value)), before=True)] = 16_000
    pre_emphasis: Annotated[float, Interval(ge=0, le=1)] = 0.97
    filter: Annotated[Literal["triangular", "gaussian", "tukey"], Lowercase] = "gaussian"
    filters: Annotated[int, Interval(ge=8, le=80)] = 40
    cepstra: Annotated[int, Interval(ge=2, le=MAX_CEPSTRA)] = 24
    floor: Annotated[float, Interval(ge=0, le=0.1)] = 0.001
    gaussian_sigma: Annotated[float, Interval(ge=0.05, le=1)] = 0.25
    tukey_taper: Annotated[float, Interval(gt=0, le=1)] = 0.5
    deltas: Annotated[int, Interval(ge=0, le=2)] = 0
    delta_frames: Annotated[int, Interval(ge=1, le=4)] = 2

    def __post_init__(self) -> None:
        if self.cepstra >= self.filters:
            raise ValueError(f"cepstra ({self.cepstra}) must be fewer than filters ({self.filters})")


class CodebookSettings(SettingsSection):
    """Vector quantizer training and scoring. The fields' names and order are part of a calibration's fingerprint."""

    quantizer: Annotated[Literal["kmeans", "fcm", "fvq2", "nfvq"], Lowercase] = "nfvq"
    size: Annotated[int, Interval(ge=1, le=4096)] = 96
    iterations: Annotated[int, Interval(ge=1, le=1000)] = 15
    step: Annotated[Literal["centroid", "learning-rate"], Lowercase] = "centroid"
    learning_rate: Annotated[float, Interval(gt=0, le=1)] = 0.5
    fuzziness: Annotated[float, Interval(gt=1, le=4)] = 1.2
    seed: Annotated[int, Interval(ge=0)] = 0
    scoring: Annotated[Literal["normalised", "distortion"], Lowercase] = "normalised"


class SpeechSettings(SettingsSection):
    """Endpointing of utterances, and the energy gate that precedes the VAD."""

    pause_s: Annotated[float, Interval(ge=0.2, le=2)] = 0.35
    max_utterance_s: Annotated[float, Interval(ge=2, le=30)] = 6
    gate_db: Annotated[float, Interval(ge=0, le=40)] = 6


class DecisionSettings(SettingsSection):
    """The threshold offset (`strictness`), a fixed claimed speaker, and how long the last speaker is reported."""

    strictness: Annotated[float, Interval(ge=-20, le=20)] = 0
    claim: str | None = None
    forget_s: Annotated[float, Interval(ge=1, le=86_400)] = 60


class AdaptationSettings(SettingsSection):
    """Whether each source learns how the enrolled speakers sound there."""

    enabled: bool = True


class MqttSettings(SettingsSection):
    """The broker connection, publishing, and Home Assistant discovery."""

    host: Annotated[str, Len(1)] = "localhost"
    port: Annotated[int, Interval(ge=1, le=65_535)] | None = None
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    password_file: AbsolutePath | None = None
    tls: bool = False
    ca_file: AbsolutePath | None = None
    cert_file: AbsolutePath | None = None
    key_file: AbsolutePath | None = None
    qos: Annotated[int, Interval(ge=0, le=1)] = 0
    stale_s: Annotated[float, Interval(ge=0.5, le=60)] = 2
    allow_enroll: bool = False
    discovery: bool = True
    discovery_prefix: TopicLevel = "homeassistant"

    def __post_init__(self) -> None:
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        if (self.password or self.password_file) and not self.username:
            raise ValueError("a password needs a username")

    @property
    def encrypted(self) -> bool:
        """Whether TLS is used. A certificate implies it, so omitting `tls` never sends a password in plaintext."""
        return self.tls or bool(self.ca_file or self.cert_file)

    @property
    def address(self) -> tuple[str, int]:
        """The broker's host and port. The default port depends on `encrypted`."""
        return self.host, self.port or (8883 if self.encrypted else 1883)


class WyomingSettings(SettingsSection):
    """The Wyoming proxy, which listens on `listen` and forwards to the speech-to-text server at `upstream`."""

    listen: TcpUri | None = None
    upstream: TcpUri | None = None
    zeroconf: bool = True
    timeout_s: Annotated[float, Interval(ge=1, le=300)] = 15
    name_before_text: bool = False
    members_only: bool = False  # enrolled speakers only
    speaker_only: bool = False

    def __post_init__(self) -> None:
        if bool(self.listen) != bool(self.upstream):
            raise ValueError("the proxy needs both listen and upstream")
        if self.listen and self.listen == self.upstream:
            raise ValueError("upstream is the speech-to-text server, so it cannot be the same as listen")


class ReviewSettings(SettingsSection):
    """Whether the decision history keeps each utterance's audio in memory."""

    keep_audio: bool = False


class WebSettings(SettingsSection):
    """The web server's `HOST:PORT`, and the IP address of Home Assistant's ingress proxy."""

    listen: Annotated[str, _require_parsable(parse_host_and_port)] | None = None
    ingress: Annotated[str, _require_parsable(ip_address)] | None = None


class Settings(SettingsSection):
    """The top-level keys, and one field per section."""

    data_dir: AbsolutePath = field(default_factory=_get_default_data_dir)
    node: TopicLevel | None = None
    model: Annotated[str, Validator(_normalize_model)] = "hybrid"
    model_file: AbsolutePath | None = None
    log_level: Annotated[Literal["debug", "info", "warning", "error"], Lowercase] = "info"
    microphone: bool = True
    audio: AudioSettings = AudioSettings()
    sources: Annotated[tuple[SourceSettings, ...], Len(0, MAX_SOURCES)] = ()
    features: FeatureSettings = FeatureSettings()
    codebook: CodebookSettings = CodebookSettings()
    speech: SpeechSettings = SpeechSettings()
    decisions: DecisionSettings = DecisionSettings()
    adaptation: AdaptationSettings = AdaptationSettings()
    mqtt: MqttSettings = MqttSettings()
    wyoming: WyomingSettings = WyomingSettings()
    review: ReviewSettings = ReviewSettings()
    web: WebSettings = WebSettings()

    def __post_init__(self) -> None:
        if self.codebook.scoring == "distortion" and self.model != "cepstral":
            raise ValueError('codebook.scoring = "distortion" needs model = "cepstral"')
        names = [source.name for source in self.sources]
        if duplicate := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"sources: {duplicate!r} is the name of two nodes; each source needs one of its own")

    def get_node_name(self) -> str:
        """Returns `node`, or else the host name plus a digest that differs between devices, even cloned ones."""
        if self.node:
            return self.node
        device_id = b"".join(path.read_bytes() for path in DEVICE_ID_FILES if os.access(path, os.R_OK))
        digest = hashlib.sha256(device_id + os.fsencode(self.data_dir)).hexdigest()
        return f"{socket.gethostname().split('.')[0]}-{digest[:6]}"

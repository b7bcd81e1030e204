"""Builds the daemon from its settings. A part that is turned off is not imported."""

import os
import re
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

from edged.cli.printers import DecisionLogger, DecisionPrinter
from edged.config.addresses import parse_camera_url
from edged.config.settings import AudioSettings, Settings
from edged.daemon.adaptation import AdapterRegistry
from edged.daemon.bus import EventBus, Subscriber
from edged.daemon.component import Component
from edged.daemon.control import ControlServer
from edged.daemon.history import DecisionHistory
from edged.daemon.model_choice import ModelChoice
from edged.daemon.mute import MuteSwitchWriter, restore_mute_switch
from edged.daemon.node import Node
from edged.daemon.reloader import BackgroundGalleryLoader
from edged.daemon.service import Service
from edged.errors import EdgedError
from edged.household import Household
from edged.problems import ProblemCode
from edged.scoring.decisions import UNCALIBRATED_MESSAGE
from edged.sources.base import FileSource, NullSource, RealtimeSource, Source
from edged.sources.pipe import PipeSource
from edged.system.memory_lock import lock_memory
from edged.system.terminal import sanitize_text, set_log_level


@dataclass(frozen=True, slots=True)
class RunOptions:
    """The flags of `edged run` that are not settings. `source` is the value of `--input`."""

    source: str | None
    realtime: bool
    mqtt: bool
    as_json: bool
    settings_file: str | None = None  # for the page's advice on changing a setting


def _create_camera(url: str, settings: AudioSettings) -> Source:
    from edged.sources.rtsp import RtspSource

    try:
        return RtspSource(parse_camera_url(url), settings)
    except ValueError as error:
        raise EdgedError(f"--input: {error}") from None


def _create_microphone(settings: AudioSettings, in_process: bool) -> Source:
    if in_process:
        from edged.sources.microphone import MicrophoneSource

        return MicrophoneSource(settings)
    from edged.sources.microphone_process import MicrophoneProcessSource

    return MicrophoneProcessSource(settings)


def _create_main_source(settings: Settings, options: RunOptions) -> Source | None:
    """Returns the source of `settings.node`, or None if only the entries of `settings.sources` run."""
    if options.source is None:
        if settings.microphone:
            try:
                return _create_microphone(settings.audio, in_process=True)
            except EdgedError as error:
                is_optional = settings.wyoming.listen or settings.web.listen or settings.sources
                raise EdgedError(f"{error}; or set microphone = false" if is_optional else str(error)) from error
        if settings.wyoming.listen or (settings.web.listen and not settings.sources):
            return NullSource()
        if not settings.sources:
            raise EdgedError("with no microphone there is nothing to listen to: set wyoming.listen, or list sources")
        return None
    if re.match(r"\s*[a-zA-Z][\w+.-]*:/|[^/]*:.*@", options.source) and not os.path.exists(options.source):
        return _create_camera(options.source, settings.audio)
    source: Source
    if options.source == "-":
        source = PipeSource(sys.stdin.fileno(), settings.audio)
    else:
        from edged.audio.files import stream_file

        source = FileSource(stream_file(Path(options.source), settings.audio.channel), sanitize_text(options.source))
    return RealtimeSource(source) if options.realtime else source


def create_sources(settings: Settings, options: RunOptions) -> dict[str, Source]:
    """Returns each node's source by name, the primary node's first. A file that is read at full speed runs alone."""
    name, main_source = settings.get_node_name(), _create_main_source(settings, options)
    sources = {name: main_source} if main_source else {}
    if main_source and not main_source.is_live:
        return sources
    is_portaudio_free = not (settings.microphone and options.source is None)  # a process can serve one microphone
    for entry in settings.sources:
        if entry.name in sources:
            raise EdgedError(f"{name!r} is both `node` and a listed source; each needs a name of its own")
        sources[entry.name] = (
            _create_camera(entry.url, entry) if entry.url else _create_microphone(entry, is_portaudio_free)
        )
        is_portaudio_free = is_portaudio_free and bool(entry.url)
    return sources


def _create_parts(
    household: Household, bus: EventBus, nodes: list[Node], adapters: AdapterRegistry, options: RunOptions
) -> list[Subscriber | Component]:
    """The primary node carries voice commands and the speakers' locations, and is the default for local commands."""
    settings, primary, is_live = household.settings, nodes[0], any(node.source.is_live for node in nodes)
    history = DecisionHistory(household, nodes)
    parts: list[Subscriber | Component] = [history, adapters, MuteSwitchWriter(household.store, nodes)]
    is_connected, deliveries = None, None
    if options.mqtt:
        from edged.daemon.delivery import DeliveryTracker
        from edged.mqtt.enrollment import MqttEnroller
        from edged.mqtt.mute import RetainedMuteReader
        from edged.mqtt.subscriber import MqttSubscriber

        deliveries = DeliveryTracker()
        bus.responder = subscriber = MqttSubscriber(household, nodes, primary, deliveries)
        is_connected = subscriber.is_connected
        parts += [
            RetainedMuteReader(settings.mqtt, household.store, nodes),
            MqttEnroller(household, bus),
            bus.responder,
        ]
    if is_live:
        parts.append(ControlServer(settings, history, [node.name for node in nodes], primary.name))
    if is_live and (settings.web.listen or settings.wyoming.listen):
        from edged.commands.publisher import DecisionPublisher

        adapters.restore_command_adapters(primary.name)
        publisher = DecisionPublisher(nodes, household.gallery_loader, adapters, deliveries)
    if is_live and settings.web.listen:
        from edged.web.factory import create_web_parts

        parts += create_web_parts(
            settings.web.listen,
            household,
            nodes,
            history=history,
            adapters=adapters,
            publisher=publisher,
            is_connected=is_connected,
            settings_file=options.settings_file,
        )
    if is_live and settings.wyoming.listen:
        from edged.proxy.server import ProxyServer

        parts.append(ProxyServer(settings, primary, publisher))
    # Under systemd, standard output is the journal, which must not get a line for each utterance.
    if options.as_json or not options.mqtt or sys.stdout.isatty():
        parts.append(DecisionPrinter(options.as_json))
    if settings.log_level == "debug":
        parts.append(DecisionLogger())
    return parts


def create_service(settings: Settings, options: RunOptions) -> Service:
    """Returns the daemon, with every part constructed and none started."""
    sources, loader, bus = create_sources(settings, options), BackgroundGalleryLoader(settings), EventBus()
    if not loader.get_snapshot().live_gallery.thresholds.calibrated:
        raise EdgedError(UNCALIBRATED_MESSAGE)
    household, store = Household(settings, loader_factory=lambda _: loader), loader.store
    adapters = AdapterRegistry(household)
    nodes = [
        Node(name, source, household, bus, adapter=adapters.create_adapter(name, is_persistent=not source.is_file))
        for name, source in sources.items()
    ]
    for node in nodes:
        restore_mute_switch(store, node, {*sources, *(entry.name for entry in settings.sources)})
    if (choice := ModelChoice.load(store)) and choice.missing and choice.model == settings.model:
        for node in nodes:
            node.set_problems(ProblemCode.MODEL_FALLBACK, str(choice))
    parts = _create_parts(household, bus, nodes, adapters, options)
    bus.subscribe(*(part for part in parts if isinstance(part, Subscriber)))
    return Service(loader, bus, nodes, [part for part in parts if isinstance(part, Component)])


def run_daemon(settings: Settings, options: RunOptions) -> None:
    """Runs the daemon until SIGTERM, SIGINT or the end of its input."""
    set_log_level(settings.log_level)
    lock_memory()
    service = create_service(settings, options)
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, lambda *_: service.stop())
    service.run()

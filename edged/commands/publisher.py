"""Connects voice commands to the daemon: the mute switch, the galleries and the event bus."""

import asyncio
import itertools
import os
import threading
import time
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import asdict

from edged.commands.context import CommandContext, SatelliteMatcher
from edged.commands.request import SttRequest
from edged.daemon.adaptation import AdapterRegistry
from edged.daemon.decision_cache import DecisionCache, hash_transcript
from edged.daemon.delivery import DeliveryTracker
from edged.daemon.events import DecisionTimed
from edged.daemon.node import Node
from edged.daemon.payloads import Payload
from edged.events import PROXY_SOURCE, Transcribed
from edged.problems import ProblemCode
from edged.scoring.gallery import Gallery
from edged.speakers.loader import GalleryLoader

DELIVERY_TIMEOUT_S = 0.5
LIVE_AUDIO_TIMEOUT_S = 0.1  # so that busy nodes cannot starve a command


class DecisionPublisher:
    """Publishes each command's decision under the first of `nodes`. `deliveries` is None if there is no broker.

    A command is scored against the gallery of its adapter in `adapters`, or else of `loader`. The proxy and the HTTP
    API share one instance, each from its own event loop.
    """

    def __init__(
        self,
        nodes: Sequence[Node],
        loader: GalleryLoader,
        adapters: AdapterRegistry,
        deliveries: DeliveryTracker | None,
    ) -> None:
        self.satellite_matcher = SatelliteMatcher()
        self._node, self._nodes = nodes[0], nodes
        self._loader, self._adapters, self._deliveries = loader, adapters, deliveries
        self._id_prefix, self._sequence = os.urandom(3).hex(), itertools.count(1)
        self._cache, self._cache_lock = DecisionCache(), threading.Lock()
        self._cache_gallery = self.get_static_gallery()  # confirms the names in `_cache`
        self._problem: str | None = None

    @property
    def muted(self) -> bool:
        """Whether nothing may be scored. Until the node has started, its mute switch may not be known."""
        return self._node.muted or not self._node.is_started

    def create_context(self, source: str, language: str | None) -> CommandContext:
        """Returns the context of a command that starts now."""
        context = CommandContext(f"{self._id_prefix}-{next(self._sequence)}", source, language=language)
        if source == PROXY_SOURCE:
            self.satellite_matcher.add_command(context)
        return context

    def get_static_gallery(self) -> Gallery:
        """Returns the gallery without adaptation."""
        return self._loader.get_snapshot().live_gallery

    def get_gallery(self, context: CommandContext) -> Gallery | None:
        """Returns the gallery for the source and the satellite of `context`, or None while the node is muted."""
        if self.muted:
            return None
        adapter = self._adapters.get_command_adapter(self._node.name, context.source, context.satellite)
        return adapter.get_gallery() if adapter else self.get_static_gallery()

    def wait_for_live_audio(self) -> None:
        """On a worker thread: blocks for up to `LIVE_AUDIO_TIMEOUT_S` while the nodes are scoring their audio."""
        deadline = time.monotonic() + LIVE_AUDIO_TIMEOUT_S
        for node in self._nodes:
            node.wait_until_idle(max(0, deadline - time.monotonic()))

    async def publish_command(self, request: SttRequest, context: CommandContext, text: str) -> Transcribed | None:
        """Publishes the decision on `request` with `text`, and waits up to `DELIVERY_TIMEOUT_S` for its delivery.

        Returns what was published, or None if the node is muted or `request` was not scored.
        """
        await request.end_audio()
        if not (decision := await request.get_decision()) or self.muted:
            return None
        command = Transcribed.from_identification(decision, text=text, **asdict(context))
        details = {"speaker_id": command.speaker_id, "satellite": command.satellite, "area": command.area}
        with self._cache_lock:
            self._erase_outdated_names()
            self._cache.add_decision(command, time.monotonic(), details)
        problem = "the last command could not be scored; the log says why" if command.reason == "failed" else None
        self._node.meter.add_decision(command)
        with self._deliveries.expect_ack(command.utterance) if self._deliveries else nullcontext() as ack:
            self._node.publish_event(command)
            origin = "proxy" if command.source == PROXY_SOURCE else "http"
            self._node.publish_event(DecisionTimed(origin, command.reason, request.latency_s))
            if problem != self._problem:
                self._problem = problem
                asyncio.get_running_loop().run_in_executor(None, self._report_problem)  # the node's lock may be held
            if ack:
                with suppress(TimeoutError):
                    await asyncio.wait_for(asyncio.wrap_future(ack), DELIVERY_TIMEOUT_S)
        return command

    def look_up_command(self, text: str, asker: str, satellite: str | None) -> Payload:
        """Returns the decision on the recent command with the transcript `text`. See `DecisionCache.use_decision`."""
        with self._cache_lock:
            self._erase_outdated_names()
            response = self._cache.use_decision(hash_transcript(text), asker, time.monotonic(), satellite)
        return dict.fromkeys(("speaker_id", "satellite", "area")) | response

    def _erase_outdated_names(self) -> None:
        earlier, self._cache_gallery = self._cache_gallery, self.get_static_gallery()
        if self.muted:
            self._cache.erase_names(keep=())
        elif earlier is not self._cache_gallery:
            self._cache.erase_names({name for name in earlier.names if self._cache_gallery.confirms(name, earlier)})

    def _report_problem(self) -> None:
        self._node.set_problems(ProblemCode.SCORING_FAILED, self._problem)

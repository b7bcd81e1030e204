"""`GET /metrics`, in Prometheus's text format. No label holds the name of a speaker, a token or a satellite."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import get_args

from aiohttp import web
from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector

from edged.daemon.bus import Envelope, Subscriber
from edged.daemon.events import DecisionTimed
from edged.daemon.node import Node
from edged.scoring.decisions import Reason

LATENCY_BUCKETS_S = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)
SOURCE_STATES = ("starting", "ok", "silent", "absent", "stalled", "no_audio", "muted", "off")


class _NodeCollector(Collector):
    """Reads each node's state at the time of the scrape."""

    def __init__(self, nodes: Sequence[Node], is_connected: Callable[[str], bool] | None) -> None:
        self._nodes, self._is_connected = nodes, is_connected

    def collect(self) -> Iterator[Metric]:
        lost = CounterMetricFamily("edged_lost_audio_seconds", "Audio that a source dropped.", labels=["node"])
        states = GaugeMetricFamily("edged_source_state", "1 for the source's state.", labels=["node", "state"])
        broker = GaugeMetricFamily("edged_broker_connected", "1 while connected to the broker.", labels=["node"])
        for node in self._nodes:
            lost.add_metric([node.name], node.meter.lost_s)
            current = node.state
            for state in SOURCE_STATES:
                states.add_metric([node.name, state], state == current)
            if self._is_connected:
                broker.add_metric([node.name], self._is_connected(node.name))
        yield from (lost, states, broker)


class Metrics(Subscriber):
    """Measures `nodes`, the primary one first. `is_connected` takes a node's name, and is None without a broker."""

    event_types = (DecisionTimed,)

    def __init__(self, nodes: Sequence[Node], is_connected: Callable[[str], bool] | None) -> None:
        self._registry = registry = CollectorRegistry()
        registry.register(_NodeCollector(nodes, is_connected))
        ProcessCollector(registry=registry)
        self._decisions = Counter(
            "edged_decisions", "Final identification decisions.", ["node", "origin", "reason"], registry=registry
        )
        self._latencies = Histogram(
            "edged_decision_latency_seconds",
            "From the arrival of the last audio to its decision.",
            ["node", "origin"],
            registry=registry,
            buckets=LATENCY_BUCKETS_S,
        )
        # A series that appears with its first increment would hide that increment from `rate`.
        origins = [(node.name, "stream") for node in nodes] + [(nodes[0].name, "proxy"), (nodes[0].name, "http")]
        for (node, origin), reason in itertools.product(origins, get_args(Reason)):
            self._decisions.labels(node, origin, reason)
            self._latencies.labels(node, origin)

    def get_routes(self) -> list[web.RouteDef]:
        """Returns the route."""
        return [web.get("/metrics", self._send_metrics)]

    def handle_event(self, envelope: Envelope) -> None:
        if isinstance(event := envelope.event, DecisionTimed):
            self._decisions.labels(envelope.node, event.origin, event.reason).inc()
            self._latencies.labels(envelope.node, event.origin).observe(event.latency_s)

    async def _send_metrics(self, request: web.Request) -> web.Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return web.Response(body=encode(self._registry), headers={"Content-Type": content_type})

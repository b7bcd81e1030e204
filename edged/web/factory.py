"""Builds the parts behind `web.listen`: the page, the HTTP API and the metrics."""

from collections.abc import Callable, Sequence

from edged.commands.publisher import DecisionPublisher
from edged.daemon.adaptation import AdapterRegistry
from edged.daemon.bus import Subscriber
from edged.daemon.component import Component
from edged.daemon.history import DecisionHistory
from edged.daemon.node import Node
from edged.household import Household
from edged.web.auth import Authenticator
from edged.web.command_api import CommandApi
from edged.web.guided_enrollment import GuidedEnrollments
from edged.web.jobs import JobRunner
from edged.web.live_state import LiveState
from edged.web.metrics import Metrics
from edged.web.page_api import PageApi
from edged.web.recognition_api import RecognitionApi
from edged.web.server import WebServer
from edged.web.service_api import ServiceApi
from edged.web.speaker_api import SpeakerApi


def create_web_parts(
    listen: str,
    household: Household,
    nodes: Sequence[Node],
    *,
    history: DecisionHistory,
    adapters: AdapterRegistry,
    publisher: DecisionPublisher,
    is_connected: Callable[[str], bool] | None,
    settings_file: str | None,
) -> list[Subscriber | Component]:
    """Returns the server on `listen` and the parts behind its routes. `is_connected` is None without a broker."""
    authenticator, metrics = Authenticator(household), Metrics(nodes, is_connected)
    live, enrollments = LiveState(household, nodes), GuidedEnrollments(household, nodes)
    jobs = JobRunner(household, uses_mqtt=is_connected is not None)
    commands = CommandApi(household.settings, nodes[0], publisher, authenticator)
    recognition = RecognitionApi(household, nodes[0], commands)
    routes = [
        *PageApi(household, history, live, enrollments, adapters, settings_file).get_routes(),
        *jobs.get_routes(),
        *ServiceApi(household, nodes[0].name).get_routes(),
        *SpeakerApi(household, jobs, adapters).get_routes(),
        *recognition.get_routes(),
        *commands.get_routes(),
        *metrics.get_routes(),
    ]
    # The server closes first, so that no request starts a process after the others have killed theirs.
    return [WebServer(listen, authenticator, routes), live, enrollments, jobs, recognition, metrics]

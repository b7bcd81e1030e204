import pytest

from edged.commands.context import CommandContext, Hint, SatelliteMatcher


@pytest.mark.parametrize(
    ("hints", "start_times", "expected"),
    [
        ({"a": 0}, [0.1], ["a"]),
        ({"a": 0.1}, [0], ["a"]),
        ({"a": 0}, [1.5], [None]),
        ({"a": 0, "b": 1.5}, [0.1, 1.6], ["a", "b"]),
        ({"a": 0, "b": 0.3}, [0.1, 0.4], [None, None]),
        ({"a": 0, "b": 0.3}, [0.1], [None]),
        ({"a": 0.8}, [0, 1.6], [None, None]),  # one of the two is from a phone
    ],
)
def test_satellite_is_set_only_if_nothing_else_fits(hints, start_times, expected):
    matcher, contexts = SatelliteMatcher(), [CommandContext("", started_at=time) for time in start_times]
    arrivals = [(time, matcher.add_hint, Hint(name, name.upper(), time)) for name, time in hints.items()]
    arrivals += [(context.started_at, matcher.add_command, context) for context in contexts]
    for _, add_item, item in sorted(arrivals, key=lambda arrival: arrival[0]):
        add_item(item)
    assert [(context.satellite, context.area) for context in contexts] == [
        (name, name and name.upper()) for name in expected
    ]

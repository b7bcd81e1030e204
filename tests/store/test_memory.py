import pytest

from edged import EdgedError, Household
from tests.support.audio import join_clips, load_clip


def apply_changes(household, export_path):
    """Returns what `household` reports after each of a series of changes."""
    stream, states = household.stream(), []
    for change in (
        lambda: household.import_from(export_path),
        lambda: household.teach("Bob", {"clip": load_clip("john-2")}),
        lambda: household.rename("Bob", "Robert"),
        lambda: household.set_ignored("Ann", True),
        lambda: household.remove_recordings("Robert", household.recordings("Robert")[-1].id),
        household.reset_adaptation,
        lambda: household.remove("Robert"),
    ):
        change()
        states.append((household.people(), stream.push(join_clips("john-1"))[-1].speaker))
    return states


def test_memory_behaves_like_disk_and_writes_no_file(household, tmp_path, data_dir):
    household.export_to(export_path := tmp_path / "export.zip")
    states = apply_changes(Household.create_in_memory(), export_path)
    assert not data_dir.exists()
    assert [speaker for _, speaker in states] == ["Bob", "Bob", "Robert", "Robert", "Robert", "Robert", None]
    assert states == apply_changes(Household(), export_path)


def test_memory_takes_settings_and_shares_no_speaker(enrolled_store):
    household = Household.create_in_memory(decisions={"strictness": 1})
    assert (household.people(), household.settings.decisions.strictness) == ([], 1)
    (recording_id,) = household.enroll("Cy", load_clip("cori-enroll")).added.values()
    assert not household.samples("Cy", recording_id).flags.writeable
    with pytest.raises(EdgedError, match="not enrolled"):
        Household.create_in_memory().remove("Cy")

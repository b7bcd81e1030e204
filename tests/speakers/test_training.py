from edged import Household
from edged.store.names import get_speaker_key


def test_training_skips_removed_speaker_and_reports_corrupt_one(enrolled_store):
    household = Household()
    file_versions = household.store.list_file_versions()
    household.rename("Bob", "Robert")
    (household.store.speakers_directory / f"{get_speaker_key('Ann')}.zip").write_text("corrupt")
    results = dict(household.gallery_loader.train_in_process(file_versions))
    assert {key: isinstance(result, str) for key, result in results.items()} == {get_speaker_key("Ann"): True}

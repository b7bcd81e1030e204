import pytest

from edged.errors import EdgedError
from edged_tools.data.trial_lists import AudioIndex, read_kaldi_table, read_trials


@pytest.fixture
def write_list(tmp_path):
    def write_bytes(content):
        (path := tmp_path / "trials.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_bytes


@pytest.fixture
def audio_directory(tmp_path):
    for name in ("id1/video/00001.wav", "id2/video/00001.wav", "id2/video/take.2.flac", "id2/notes.txt"):
        (tmp_path / "audio" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "audio" / name).touch()
    return tmp_path / "audio"


@pytest.mark.parametrize(
    "text",
    [
        "1 0 é\n0 1 b\n",
        "0 é target\n1 b nontarget",
        "\ufeff1\t0\té \r\n\r\n  0  1  b\r\n",
        "0 é Target\r1 b NONTARGET\r",
    ],
    ids=["voxceleb", "kaldi", "windows", "mac"],
)
def test_both_formats_are_read_even_if_ids_look_like_labels(write_list, text):
    assert [trial[:3] for trial in read_trials(write_list(text))] == [("0", "é", True), ("1", "b", False)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("label enroll test\n1 a b\n", r"line 1: .*VoxCeleb.*Kaldi"),
        ("1,a,b\n", "line 1: expected three fields"),
        ("1 a b\n\n0 a my file.wav\n", "line 3: expected three fields"),
        ("1 a b\na c nontarget\n", r"line 2: .*VoxCeleb"),
        ("a b target\na c non-target\n", r"line 2: .*Kaldi"),
        ("1 a b\n2 a c\n", "line 2"),
        ("1 a b\n0 a c\n0 a b\n", "line 3: line 1 gives the same pair the other label"),
        ("1 a b\n1 a c\n", "both target and non-target trials, got 2 and 0"),
        ("\n", "got 0 and 0"),
        ("1 a b\n0 a c\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_malformed_list_is_refused_with_its_cause(write_list, content, message):
    with pytest.raises(EdgedError, match=message):
        read_trials(write_list(content))


def test_id_is_a_path_an_alias_or_an_entry_of_wav_scp(audio_directory):
    (audio_directory / "wav.scp").write_text("first id1/video/00001.wav\n")
    index, first = AudioIndex(audio_directory, {"ann": "first take.2"}), audio_directory / "id1/video/00001.wav"
    assert set(map(index.find_file, ["id1/video/00001.wav", "id1/video/00001", "id1-video-00001", "first"])) == {first}
    assert index.find_enrollment_files("ann") == (first, audio_directory / "id2/video/take.2.flac")


@pytest.mark.parametrize(
    ("utterance_id", "message"),
    [("00001", "could be"), ("notes", "neither"), ("id1", "neither"), ("piped", "never run"), ("lost", "not a file")],
)
def test_id_without_exactly_one_file_is_refused(audio_directory, utterance_id, message):
    (audio_directory / "wav.scp").write_text("piped sox a.sph -t wav - |\nlost a.wav\n")
    with pytest.raises(EdgedError, match=message):
        AudioIndex(audio_directory, {}).find_file(utterance_id)


@pytest.mark.parametrize("text", ["a x.wav\nb\n", "a x.wav\na y.wav\n"])
def test_kaldi_table_needs_one_value_for_each_id(write_list, text):
    with pytest.raises(EdgedError, match="line 2"):
        read_kaldi_table(write_list(text))

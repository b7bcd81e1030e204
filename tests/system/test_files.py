import pytest

from edged.system.files import read_password_file


@pytest.mark.parametrize("ending", ["", "\n", "\r\n", "\n  \n\n"])
def test_password_file_loses_only_its_bom_and_trailing_blank_lines(tmp_path, ending):
    (tmp_path / "password").write_bytes(f"\ufeff pä ss {ending}".encode())
    assert read_password_file(tmp_path / "password") == " pä ss "

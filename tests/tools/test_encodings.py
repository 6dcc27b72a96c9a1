"""The texts that guessers of encodings get wrong."""

import pytest

from patternry.tools.text import decode

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
@pytest.mark.parametrize("text", ["a", "Så", "£5", "½", "5 €", "\x1b[31mred\x1b[0m é"])
def test_a_short_text_is_read_as_it_was_saved(text, encoding):
    assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", UNICODE)
def test_letters_whose_bytes_look_like_ascii(encoding):
    assert decode("नमस्ते मेरी दुनिया\n".encode(encoding)) == "नमस्ते मेरी दुनिया\n"


def test_a_windows_line_in_a_utf_8_file():
    assert decode("Café €5\n".encode() + "Café €5\n".encode("cp1252")) == "Café €5\n" * 2


def test_a_file_that_was_cut_off_keeps_its_encoding():
    assert decode("製品の保証".encode("utf-16")[:-1]) == "製品の保\ufffd"

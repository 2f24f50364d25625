"""Bytes become text by their byte-order mark, or else by the encoding that is named."""

import pytest

from longrnn import LongRNNError
from longrnn.config import Reading
from longrnn.data.read import read_inputs
from longrnn.files.charsets import decode
from tests.support import write_files

TEXT = "caf\xe9\r\n\x80\u20ac"


def decoded(content, encoding=None, size=1):
    chunks = [content[at : at + size] for at in range(0, len(content), size)]
    return "".join(decode(iter([*chunks, b""]), "a.txt", encoding))


@pytest.mark.parametrize("named", [None, "cp1252", "utf-8", "utf-16-le"])
@pytest.mark.parametrize("saved", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_decides_and_is_dropped(saved, named):
    assert decoded(f"\ufeff{TEXT}".encode(saved), named) == TEXT


@pytest.mark.parametrize("named", ["cp1252", "latin-1", "utf-16-le", "utf-16-be", "utf-32-le", "shift_jis", "cp437"])
def test_a_name_means_what_it_does_in_python(named):
    content = TEXT.encode(named, "ignore")
    assert decoded(content, named) == content.decode(named)


@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf", b"\xff\xfe"])
def test_bytes_keeps_every_byte(mark):
    content = mark + bytes(range(256))
    assert decoded(content, "bytes").encode("utf-8", "surrogateescape") == content


@pytest.mark.parametrize("size", [1, 100])
@pytest.mark.parametrize(
    ("content", "named", "message"),
    [
        (b"a\nb\ncaf\xe9 ", None, "line 3: byte 0xe9 is not valid UTF-8"),
        (b"a\n\xc3", None, "line 2: byte 0xc3 is not valid UTF-8"),
        (b"a\n\x81", "cp1252", "line 2: byte 0x81 is not valid CP1252"),
        ("\ufeff\u010a\n\udc00".encode("utf-16-le", "surrogatepass"), None, "line 2: .* is not valid UTF-16LE"),
    ],
)
def test_a_wrong_byte_is_refused_with_its_line(content, named, message, size):
    with pytest.raises(LongRNNError, match=message):
        decoded(content, named, size)


def test_utf_32_is_refused_by_name(tmp_path):
    with pytest.raises(LongRNNError, match="UTF-32"):
        read_inputs(write_files(tmp_path, {"a.txt": "\ufeffAda".encode("utf-32-le")}), Reading())

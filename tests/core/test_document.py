import gzip
import random
from pathlib import Path

import pytest

from perflab import PerflabError
from perflab.core.document import Document


def read(data):
    Path("file").write_bytes(data)
    return Document.read(Path("file"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_text_is_the_same_however_it_was_saved(encoding, pack):
    document = read(pack("\n [é]".encode(encoding)))
    assert (document.head, document.text, document.cut_short) == ("[é]", "\n [é]", False)


def test_gzip_members_are_joined_and_a_cut_keeps_what_came_before():
    assert read(gzip.compress(b"a") + gzip.compress(b"b")).data == b"ab"
    data = random.Random(0).randbytes(100_000)
    document = read(gzip.compress(data)[:50_000])
    assert document.cut_short
    assert len(document.data) > 40_000
    assert data.startswith(document.data)


def test_damaged_gzip_is_named():
    with pytest.raises(PerflabError, match="'file' is a damaged gzip"):
        read(b"\x1f\x8b" + b"\xff" * 20)

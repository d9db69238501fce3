"""Files for the tests of layouts, each written in the usual variants."""

import re
from pathlib import Path

import pytest

VARIANTS = {
    "clean": lambda text: text,
    "semicolons": lambda text: re.sub(r"(?<![\d.:])(\d+)\.(\d+)(?![\d.])", r"\1,\2", text.replace(",", ";")),
    "tabs and CRLF": lambda text: text.replace(",", "\t").replace("\n", "\r\n"),
    "capitals": lambda text: re.sub(r"\b(id|time|date|hour|knee|load|joint|t)\b", lambda word: word[0].upper(), text),
    "a title and empty rows": lambda text: "Exported for testing\n\n" + text.replace("\n", "\n\n"),
    "day first": lambda text: re.sub(r"(\d{4})-(\d\d)-(\d\d)", r"\3.\2.\1", text),
}


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Write a file in a scratch folder, and give its name."""
    monkeypatch.chdir(tmp_path)

    def write(name, text):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(text.encode())
        return name

    return write


@pytest.fixture(params=VARIANTS)
def save(request, write):
    """As `write`, once for each variant."""
    return lambda name, text: write(name, VARIANTS[request.param](text))

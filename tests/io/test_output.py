"""A table is written in the format that its name asks for."""

import pandas as pd
import pyarrow as pa
import pytest
from typer.testing import CliRunner

from curvelearn.cli.app import app
from curvelearn.io.output import write_table

TABLE = {"id": ["a", "b"], "prediction": [1.5, 2.5]}


@pytest.mark.parametrize("name", ["p.csv.gz", "p.CSV.BZ2", "p.tsv.gz", "p.txt", "p", "p.2024-01-31"])
def test_text_is_compressed_as_its_name_says(tmp_path, name):
    write_table([pa.table(TABLE)], tmp_path / name)
    assert pd.read_csv(tmp_path / name, sep="\t" if "tsv" in name else ",").to_dict("list") == TABLE


@pytest.mark.parametrize("command", ["predict absent.model absent.csv", "compare absent.csv --response load"])
@pytest.mark.parametrize("name", ["p.json", "p.xls", "p.ods", "p.csv.zip", "p.feather", "p.parquet.gz", "p.7z"])
def test_other_formats_are_refused_before_any_file_is_read(tmp_path, command, name):
    result = CliRunner().invoke(app, [*command.split(), "--out", str(tmp_path / name)])
    assert result.exit_code == 1 and "not written in that format" in result.stderr
    assert not list(tmp_path.iterdir())

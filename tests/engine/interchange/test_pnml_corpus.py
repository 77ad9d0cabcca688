"""Nets saved by other tools, and their known figures. They are not ours to ship, so they lie beside the checkout."""

import json
from pathlib import Path

import pytest

from enactor import from_pnml
from tests.support.sizes import thorough

CORPUS = Path(__file__).parents[4] / "shared" / "pnml"
if not CORPUS.is_dir():
    pytest.skip(f"put the PNML corpus in {CORPUS} to run this module", allow_module_level=True)

EXPECTED = json.loads((CORPUS / "expected.json").read_text())
PROVENANCE = {"source", "figure_origin", "checked_by", "saved_by"}
LARGE = {file for file, figures in EXPECTED.items() if (figures.get("edges") or 0) > 50_000}


@pytest.mark.parametrize("file", [*sorted(EXPECTED.keys() - LARGE), *thorough(*sorted(LARGE))])
def test_a_file_gives_its_known_figures(file):
    expected = {name: value for name, value in EXPECTED[file].items() if name not in PROVENANCE}
    found = from_pnml(CORPUS / file).check().json()
    assert {name: found[name] for name in expected} == expected


@pytest.mark.parametrize("file", EXPECTED)
def test_a_file_comes_back_from_export_as_the_same_net(file):
    net = from_pnml(CORPUS / file)
    again = from_pnml(net.pnml())
    assert (again.dot(), again.final_markings, again.pnml()) == (net.dot(), net.final_markings, net.pnml())

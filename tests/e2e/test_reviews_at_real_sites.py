import json

import pytest
from deployment import Deployment
from support import model_bytes, people, read_rows, write_table


@pytest.mark.slow
def test_sites_that_stay_pick_up_their_reviews_and_refit_as_a_rehearsal_does(tmp_path):
    files = {"north": tmp_path / "north/corrections-north.csv", "south": tmp_path / "later.csv"}
    with Deployment(tmp_path) as federation:
        sites = federation.site("north", "--stay"), federation.site("south", "--stay", "--corrections", files["south"])
        federation.server("federation.rounds=2").exits()
        for seed, (site, (name, path)) in enumerate(zip(sites, files.items(), strict=True)):
            site.says("Staying for the next job")
            truth = people(90 + 30 * seed, seed, 0.2, f"secret-{name}-")[1]
            ids = [row["id"] for row in read_rows(tmp_path / name / "audit.csv")[:15]]
            write_table(path, [("id", "corrected_label"), *((each, truth[each]) for each in ids)])
        said = federation.server("federation.rounds=2", out=tmp_path / "second").exits()
        assert "In an audit of 30 random rows" in said
        sites[0].says("In an audit of 15 random rows")
    rehearsal = federation.rehearsal(*(f"data.corrections.{name}={path}" for name, path in files.items()))
    assert {model_bytes(tmp_path / name) for name in ("second", "north", "south")} == {model_bytes(rehearsal)}
    sent = (tmp_path / "north/sent.jsonl").read_text()
    assert "secret" not in sent
    assert json.loads(sent.splitlines()[-1])["audit"]["rows"] == 15

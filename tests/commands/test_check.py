"""`check` and `catalogue` as commands and as calls."""

from pathlib import Path

import pytest

import martingauge as mg
from martingauge.commands import check as module

TWO_TOSSES = 'claim = "P(M >= 2) <= {bound}"\nnoise = "rademacher"\n{more}\n[for]\nn = 2\n'


def claim_file(name, bound="0.25", more=""):
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    path.write_text(TWO_TOSSES.format(bound=bound, more=more))
    return path


def test_the_terminal_begins_with_the_claim_in_words(cli):
    run = cli("check", claim_file("fair.toml"))
    assert run.exit_code == 0
    assert run.stdout.startswith(mg.check("fair.toml").statement)


def test_a_refutation_leaves_a_claim_file_that_repeats_it(cli, strict_json):
    run = cli("check", claim_file("too small.toml", "0.2"), "--json")
    (result,) = strict_json(run.stdout)["results"]
    assert (run.exit_code, result["id"], result["witness"]["left"]) == (1, "too small", 0.25)

    saved = Path("martingauge-report/too-small-witness.toml")
    (again,) = strict_json(cli("check", saved, "--json").stdout)["results"]
    assert (again["status"], again["left"]) == ("refuted", 0.25)
    assert saved.exists()


def test_an_expected_refutation_is_no_failure(cli):
    assert cli("check", claim_file("a.toml", "0.2", 'expect = "refuted"')).exit_code == 0
    assert cli("check", claim_file("b.toml", "0.3", 'expect = "refuted"')).exit_code == 1


def test_files_of_one_name_keep_their_own_results(cli):
    claim_file("one/claim.toml", "0.1"), claim_file("two/claim.TOML", "0.2")
    Path("one/notes.txt").touch()
    report = mg.check_all(["one", "two"])
    assert [(v.id, v.right) for v in report.results] == [("claim", 0.1), ("claim-2", 0.2)]
    assert list(report.files) == ["claim-witness.toml", "claim-2-witness.toml"]
    assert report.results[0].model_dump() == mg.check("one/claim.toml").model_dump()


def test_every_file_is_read_before_any_is_run(cli, monkeypatch):
    monkeypatch.setattr(module, "decide", None)
    good, bad = claim_file("good.toml"), claim_file("bad.toml", "delta")
    run = cli("check", good, bad, "missing.toml", "--json")
    assert (run.exit_code, run.stdout) == (2, "")
    assert "bad.toml" in run.stderr and "delta" in run.stderr and "missing.toml" in run.stderr
    assert not Path("martingauge-report").exists()


@pytest.mark.parametrize(
    ("arguments", "words"), [([], "Nothing to check"), (["."], "no claim file")]
)
def test_no_claim_is_bad_usage(cli, arguments, words):
    run = cli("check", *arguments)
    assert run.exit_code == 2 and words in run.stderr


def test_saved_work_is_resumed_only_for_unchanged_claims(cli, monkeypatch):
    decided, decide = [], module.decide

    def interrupted(claim, context, id, **options):
        decided.append(id)
        if id == "b":
            raise KeyboardInterrupt
        return decide(claim, context, id, **options)

    files = claim_file("a.toml"), claim_file("b.toml")
    with monkeypatch.context() as patch:
        patch.setattr(module, "decide", interrupted)
        assert [cli("check", *files).exit_code for _ in range(2)] == [130, 130]
    assert decided == ["a", "b", "b"]
    claim_file("a.toml", "0.2")
    assert cli("check", *files).exit_code == 1


def test_sharpest(cli, strict_json):
    Path("c.toml").write_text(TWO_TOSSES.format(bound="c", more="") + "c = 0.5\n")
    (found,) = strict_json(cli("check", "c.toml", "--sharpest", "c", "--json").stdout)["sharpest"]
    assert found["low"] <= 0.25 <= found["high"]
    assert found["value"] == mg.sharpest("c.toml", "c").value == pytest.approx(0.25, rel=0.01)
    assert found["headline"] in cli("report").stdout
    assert cli("check", "c.toml", "--sharpest", "d").exit_code == 2


def test_a_catalogue_entry_can_be_listed_and_copied(cli, strict_json):
    names = list(mg.catalogue.names())
    assert [
        entry["name"] for entry in strict_json(cli("catalogue", "--json").stdout)["entries"]
    ] == names
    listing = cli("catalogue").stdout
    assert all(name in listing for name in names)
    assert mg.Claim.loads(cli("catalogue", names[0]).stdout) == mg.catalogue.load(names[0])
    assert cli("catalogue", "../../pyproject").exit_code == 2

"""The page: its order, its safety, and its figures."""

import re
import shutil
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import matplotlib as mpl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.ticker import MaxNLocator

import martingauge as mg
from martingauge.checks.exhibits import Plot, Series
from martingauge.reports.figures import draw
from martingauge.reports.mathml import typeset
from martingauge.reports.ticks import Frame

HOSTILE = '"></title></pre></text></svg><script>alert(1)</script><img src=x onerror=x> $\\bad{$ 漢'


class Parsed(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(str(markup))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(attributes)

    def handle_data(self, text):
        self.text += text


def tick_labels(**plot):
    svg = draw(Plot(title="", x_label="", y_label="", **plot), wide=False).svg
    return re.findall(r">([^<]*)</text>", str(svg))


@pytest.mark.filterwarnings("error::UserWarning")
def test_users_text_stays_text(specimen):
    page = Parsed(specimen(HOSTILE).to_html())
    assert HOSTILE in page.text
    assert not page.tags & {"script", "img", "iframe", "object"}
    assert not [name for name, _ in page.attributes if name.startswith("on") or name == "src"]
    links = [value for name, value in page.attributes if name.endswith("href")]
    assert all(link.startswith(("#", "./", "data:")) for link in links)


@pytest.mark.parametrize(
    "latex",
    [
        r"\text{<script>alert(1)</script>}",
        r"\text{&lt;img src=x onerror=alert(1)&gt;}",
        r"\href{javascript:alert(1)}{x}",
        r'\style{position:fixed" onclick="x}{x}',
        r"\newcommand{\a}{\a\a}\a",
        r"\frac{1}{",
        "{" * 5000 + "}" * 5000,
    ],
)
def test_edited_latex_gives_only_mathematics_or_text(latex):
    parsed = Parsed(typeset(latex))
    assert all(tag.startswith("m") or tag == "code" for tag in parsed.tags)
    assert not {name for name, _ in parsed.attributes} & {"href", "style", "onclick", "onerror"}


def test_a_formula_is_typeset():
    parsed = Parsed(typeset(r"\frac{\lambda}{2} < \sqrt{V}"))
    assert {"math", "mfrac", "msqrt"} <= parsed.tags and parsed.text == "λ2<V"


def test_verdicts_come_first_and_controls_are_folded(specimen):
    page = specimen().to_html()
    places = [page.index(f'id="{name}"') for name in ("verdicts", "errata", "result-1", "run")]
    assert places == sorted(places)
    assert page.count("<article") == 3
    assert "15× slack" in page and "2 of 2 controls" in page and "1 result is inconclusive" in page
    assert "left side 1.00001 against 1" in page


def test_only_our_own_prose_is_set_as_mathematics(specimen):
    ours = specimen("c_λ < 2e-08 in min_tightness")
    assert "c<sub>λ</sub> &lt; 2×10⁻⁸ in min_tightness" in ours.to_html()
    assert "<sub>" not in ours.model_copy(update={"command": "fit"}).to_html()


def test_a_control_that_fails_is_not_hidden(specimen):
    report = specimen()
    check, control, *_ = report.results
    passed = control.model_copy(update={"status": "supported", "witness": None})
    broken = report.model_copy(update={"results": (check, passed)})
    for shown in (broken.to_html(), str(broken)):
        assert "1 result contradicts" in shown and "✗ supported" in shown


def test_the_terminal_obeys_no_markup_or_escape(specimen):
    text = str(specimen("[/red] \x1b[2J [link=x]"))
    assert "[/red] [2J [link=x]" in text and "\x1b" not in text


def test_a_notebook_gets_the_page_in_a_sandbox(specimen):
    frame = Parsed(specimen(HOSTILE)._repr_html_())
    attributes = dict(frame.attributes)
    assert frame.tags == {"iframe"} and "sandbox" in attributes
    assert HOSTILE in Parsed(attributes["srcdoc"]).text


def test_a_figure_depends_on_nothing_but_its_plot(specimen):
    report = specimen()
    with mpl.rc_context({"text.usetex": True, "svg.fonttype": "path", "lines.linewidth": 9}):
        styled = report.to_html()
        assert mpl.rcParams["lines.linewidth"] == 9
    assert styled == report.to_html()


def test_marks_stand_where_the_ticks_say():
    x, y = [1, 10, 100, 1000], [-2, 6, None, 4]
    series = tuple(Series(label=style, x=x, y=y, style=style) for style in ("points", "steps"))
    svg = draw(Plot(title="", x_label="", y_label="", series=series, x_scale="log"), False).svg
    root = ElementTree.fromstring(svg)
    ticks = {(text.get("text-anchor"), text.text): text for text in root.iter("text")}
    across = [float(ticks["middle", label].get("x")) for label in ("1", "10", "1000")]
    down = [float(ticks["end", label].get("y")) - 4.5 for label in ("−2", "6", "4")]
    *_, steps = root.find("svg").iter("path")
    dots = root.findall("svg/g")[-1]
    assert [float(dot.get("cx")) for dot in dots] == pytest.approx(across, abs=0.1)
    assert [float(dot.get("cy")) for dot in dots] == pytest.approx(down, abs=0.1)
    _, before_the_gap, _ = steps.get("d").split("M")
    corners = [across[0], down[0], across[1], down[0], across[1], down[1]]
    assert list(map(float, before_the_gap.split())) == pytest.approx(corners, abs=0.1)


@given(low=st.floats(-1e6, 1e6), width=st.floats(1e-3, 1e6), most=st.integers(5, 8))
def test_round_ticks_agree_with_matplotlibs(low, width, most):
    line = Series(label="", x=[low, low + width], y=[0, 1])
    ours = Frame(Plot(title="", x_label="", y_label="", series=(line,))).across(most)
    theirs = MaxNLocator(most, steps=[1, 2, 5, 10]).tick_values(*ours.limits)
    assert ours.places[1] - ours.places[0] == pytest.approx(theirs[1] - theirs[0], rel=1e-4)


def test_a_dense_cloud_is_a_picture():
    cloud = Series(label="", x=range(5000), y=range(5000), style="cloud")
    svg = draw(Plot(title="", x_label="", y_label="", series=(cloud,)), wide=True).svg
    assert "data:image/png" in svg and len(svg) < 60_000


def test_ticks_are_plain_text():
    tail = Series(label="", x=[1e9, 1e9 + 1], y=[1, 1e-8])
    labels = tick_labels(series=(tail,), y_scale="log")
    assert {"10⁻⁸", "1"} <= set(labels) and len(set(labels)) == len(labels)
    years = Series(label="", x=["1871-01-01", "1970-01-01"], y=[0, 1])
    assert "1900" in tick_labels(series=(years,), x_scale="date")
    named = Series(label="", x=["$a$", "$"], y=[0, 1], style="bars")
    assert {"$a$", "$"} <= set(tick_labels(series=(named,), x_scale="category"))


@given(
    rows=st.lists(st.tuples(*[st.floats() | st.none()] * 4), max_size=4),
    style=st.sampled_from(["line", "dashed", "steps", "points", "cloud", "bars"]),
    scales=st.tuples(*[st.sampled_from(["linear", "log"])] * 2),
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_any_numbers_can_be_plotted(rows, style, scales):
    x, y, low, high = zip(*rows, strict=True) if rows else [()] * 4
    series = Series(label="", x=x, y=y, low=low, high=high, style=style)
    labels = tick_labels(series=(series,), x_scale=scales[0], y_scale=scales[1])
    assert labels and not {"nan", "inf"} & set(labels)


def test_results_saved_in_format_1_still_load(tmp_path):
    shutil.copy(Path(__file__).with_name("format-1.json"), tmp_path / "results.json")
    report = mg.load_report(tmp_path)
    assert [verdict.status for verdict in report.results[:2]] == ["supported", "refuted"]
    assert {"svg", "math", "table"} <= Parsed(report.to_html()).tags


def test_a_proof_with_cited_steps_is_never_shown_as_plainly_proved(specimen):
    report = specimen()
    proof = report.results[3].model_copy(update={"id": "proof", "assumes": ("Stopping.",)})
    plain, citing = (
        report.model_copy(update={"results": (report.results[0], one)})
        for one in (report.results[3], proof)
    )
    assert "proved*" in str(citing) and "not machine-checked" in str(citing)
    assert "but for 1 cited step" in citing.to_html()
    assert "cited" not in str(plain)


def test_a_proof_saved_without_assumes_keeps_its_star(tmp_path):
    saved = Path(__file__).with_name("format-1-without-assumes.json")
    shutil.copy(saved, tmp_path / "results.json")
    report = mg.load_report(tmp_path)
    assert len(report.results) == 5
    for verdict in report.results:
        steps = [step for item in verdict.exhibits if item.kind == "steps" for step in item.steps]
        assert list(verdict.assumes) == [step.text for step in steps if step.status == "cited"]
    assert "proved*" in str(report) and "cited step" in report.to_html()


def test_low_power_stands_beside_the_status(specimen):
    report = specimen()
    weak = report.results[0].model_copy(update={"low_power": True})
    marked = report.model_copy(update={"results": (weak, *report.results[1:])})
    assert "supported (low power)" in str(marked) and ">low power</small>" in marked.to_html()
    assert "low power" not in (str(report) + report.to_html()).lower()


def test_the_errata_are_said_to_concern_the_preprint(specimen):
    for text in (str(specimen()), specimen().to_html()):
        assert "arXiv:1010.6209" in text and "version has not been compared" in text


def test_powers_and_signs_in_our_own_prose_are_typeset(specimen):
    page = specimen("n^(s/(2s+1)) and 2^899 at -0.5, 1e+12 and 1.5e-08, well-known").to_html()
    assert "n<sup>s/(2s+1)</sup> and 2<sup>899</sup> at −0.5, 10¹² and 1.5×10⁻⁸, well-known" in page

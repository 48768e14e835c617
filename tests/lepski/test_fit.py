import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from martingauge.commands.fit import fit
from martingauge.estimators.lepski import LepskiRegressor
from martingauge.theory.errors import InputError

SUNSPOTS = Path(__file__).parents[2] / "examples" / "data" / "sunspots.csv"
LINE = pd.DataFrame({"=SUM(A1)": np.linspace(0, 1, 30), "y": np.linspace(5, 7, 30)})


def test_the_json_has_null_where_there_is_no_data():
    report = fit(LINE, y="y", x="=SUM(A1)", at=["0.5", 3])
    found = json.loads(report.to_json())
    assert (found["n_used"], found["n_dropped"], found["x"]) == (30, 0, [0.5, 3])
    assert found["estimate"][0] == pytest.approx(6)
    assert {found[key][1] for key in ("estimate", "lower", "upper", "bandwidth")} == {None}
    assert "no data here" in str(report)
    assert report.files["fit.csv"].startswith("'=SUM(A1),estimate,lower,upper,")


def test_an_autoregression_equals_the_estimator_on_lagged_values():
    series = pd.read_csv(SUNSPOTS)["SUNACTIVITY"].to_numpy()
    model = LepskiRegressor().fit(np.column_stack([series[1:-1], series[:-2]]), series[2:])
    report = fit(SUNSPOTS, y="sunactivity", lag=2, at=["50,30", (80, 100)])
    assert report.x == ([50, 30], [80, 100])
    assert report.estimate == pytest.approx(model.predict(report.x))
    written = pd.read_csv(io.StringIO(report.files["fit.csv"]))
    assert written["upper"].tolist() == pytest.approx(report.upper)


def test_correlated_errors_open_the_page():
    report = fit(SUNSPOTS, y="SUNACTIVITY", lag=1)
    assert report.correlated
    assert report.page.summary[0].tone == "warning"
    assert "correlated" in report.page.summary[0].text


def test_dates_as_the_covariate():
    frame = LINE.set_axis(pd.date_range("2024-01-01", periods=30, name="day"))
    report = fit(frame, y="y", time="day", at="30 Jan 2024")
    assert (report.x, report.estimate) == (("2024-01-30",), pytest.approx((7,)))


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "--x"), ({"lag": 2, "at": "5"}, "2 values"), ({"lag": 1, "at": "nan"}, "Give a number")],
)
def test_bad_usage(options, message):
    with pytest.raises(InputError, match=message):
        fit(SUNSPOTS, y="SUNACTIVITY", **options)

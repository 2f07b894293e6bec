import logitkit


def test_the_summary_states_the_event_and_each_odds_ratio(births):
    """R: glm(low ~ smoke, binomial, MASS::birthwt) gives 0.7041 with an error of 0.3196."""
    lines = str(logitkit.fit(births, "low ~ smoke")).splitlines()
    assert lines[0] == "Logistic regression of low: the odds of 1 against 0"
    row = next(line for line in lines if line.startswith("smoke")).split()
    assert row == ["smoke", "0.7041", "0.3196", "2.20", "0.0276", "2.02", "1.08", "to", "3.78"]


def test_labels_stay_text(loans):
    loans["city"] = loans["city"].replace({"Oslo": "<script>x</script>", "Lyon": "a\x1b[2Jb"})
    model = logitkit.fit(loans, target="late")
    assert "<script>" not in model._repr_html_()
    assert "&lt;script&gt;" in model._repr_html_()
    assert "\x1b" not in str(model)

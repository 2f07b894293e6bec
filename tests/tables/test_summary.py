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


def test_near_duplicates_are_named(loans):
    loans["tax"] = (0.17 * loans["income"]).round(2)
    assert "'income', 'tax' are near duplicates" in str(logitkit.fit(loans, target="late"))
    far_off = loans.assign(year=loans["age"] + 1e5)
    assert "Caution" not in str(logitkit.fit(far_off, "late ~ year * income + I(year ** 2)"))


def test_a_stray_label_that_became_the_reference_is_named(loans):
    loans.loc[7, "city"] = "*"
    assert "with '*', which has only 1 row" in str(logitkit.fit(loans, target="late"))
    assert "Caution" not in str(logitkit.fit(loans, "late ~ C(city, 'Oslo')"))

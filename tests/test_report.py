"""A training's report, in a real browser."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from faa import evaluate, train_model

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="no chromium")
CLASSES = {"</script>": 200, "<i>": 80, "rare": 30}


@pytest.fixture
def browse():
    """Opens a file, and checks afterwards that it has asked for nothing else and has had no error."""
    events, files = [], []
    with sync_playwright() as playwright:
        # No name resolves, so neither the page nor the browser itself can reach anything.
        arguments = ["--host-resolver-rules=MAP * ~NOTFOUND"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=arguments).new_page()
        page.on("request", lambda request: events.append(request.url))
        page.on("pageerror", lambda error: events.append(error))

        def opened(file):
            files.append(file.absolute().as_uri())
            page.goto(files[-1])
            assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
            return page

        yield opened
    assert events == files


def overlapping(counts):
    """Classes that differ in brightness, but not always."""
    rng = np.random.default_rng(0)
    labels = np.array(list(counts)).repeat(list(counts.values()))
    levels = np.linspace(90, 160, len(counts)).repeat(list(counts.values())) + rng.normal(0, 14, len(labels))
    return (levels[:, None, None, None] + rng.normal(0, 5, (len(labels), 8, 8, 3))).astype(np.uint8), labels


def percents(values):
    return [f"{100 * value:.1f}" for value in values]


def test_every_figure_follows_the_slider_and_validation_has_its_own_heading(browse):
    options = {"model": "small", "width": 8, "epochs": 6, "folds": 2, "workers": 1, "recall": "rare=0.8"}
    trained = train_model(overlapping(CLASSES), yoto=True, **options)
    page = browse(trained.run / "report.html")
    assert page.locator("#validation h2").inner_text() == "Cross-validation"
    assert "validation" not in page.locator("#test").inner_text()
    assert page.locator("#test .recalls:visible td:first-child").all_inner_texts() == list(CLASSES)

    betas, seen = trained.model.beta_range.grid(), []
    for key, beta in (("Home", betas[0]), ("End", betas[-1])):
        page.locator("#beta").press(key)
        result = evaluate(trained, beta)
        assert page.locator(".slider b:visible").inner_text() == f"{beta:.12g}"
        for part, figures, scores in (
            ("#test", result, result.sweep[beta]),
            ("#validation", result.validation.figures, result.validation.figures.scores),
        ):

            def texts(selector, part=part):
                return page.locator(f"{part} {selector}:visible").all_inner_texts()

            assert texts(".recall") == percents(scores.recall)
            assert texts(".balanced_accuracy") + texts(".macro_auc") == percents(
                [scores.balanced_accuracy, figures.macro_auc]
            )
            assert texts(".interval")[0] == " to ".join(percents(scores.intervals["balanced_accuracy"]))
            assert texts(".count") == [str(count or "") for row in figures.confusion for count in row]
            assert texts(".alarms")[0].split("\n")[:3] == figures.alarms.describe()
            for label in (2, 0):
                page.locator(f"{part} select.curve").select_option(str(label))
                assert page.locator(f"{part} circle:visible").get_attribute("cx") == percents(scores.recall)[label]
        seen.append([page.locator(f"#test {each}:visible").all_inner_texts() for each in (".count", ".answer")])
    assert all(first != last for first, last in zip(*seen, strict=True))

    mistakes = evaluate(trained).mistakes
    for label in {mistake.label for mistake in mistakes}:
        page.locator("#class").select_option(str(label))
        assert page.locator("figure:visible").count() == sum(mistake.label == label for mistake in mistakes)
    assert page.locator(".outline:visible").count()
    page.locator("#looked").uncheck()
    assert not page.locator(".outline:visible").count()


def test_many_classes_get_their_confusion_matrix_as_a_picture(browse):
    trained = train_model(overlapping({f"c{n}": 5 for n in range(25)}), model="small", width=4, epochs=1)
    page = browse(trained.run / "report.html")
    assert page.get_by_alt_text("confusion matrix").evaluate("image => image.naturalWidth") == 25
    assert not page.locator("#beta, #validation").count()

"""The published speed figures are the data file's, and a run keeps that file whole."""

import csv
import re
from types import SimpleNamespace

import pytest

from benchmarks import __main__ as command
from benchmarks import ablate, chart, page, results
from benchmarks.catalogue import GROUPS, select
from benchmarks.datasets import MissingData
from benchmarks.results import Result
from benchmarks.timing import Case, Group, Peer
from sklearn_linear_book._runtime.fast_paths import FastPath

REWRITE = "run `python -m benchmarks.page`"


def test_pages_show_the_data_file():
    for file, text in page.pages(results.load()):
        assert file.read_text("utf-8") == text, REWRITE


def test_chart_shows_the_data_file():
    _, titles, ratios = zip(*page.ratios(results.load()), strict=True)
    # Matplotlib draws letters as paths, and keeps each text in a comment.
    texts = re.findall(r"<!-- +(.*?) -->", page.CHART.read_text("utf-8"))
    expected = [*titles, *map(chart.label, ratios)]
    assert texts[-len(expected) :] == expected, REWRITE


def test_each_line_of_the_data_file_is_a_different_case_that_exists():
    _, *lines = csv.reader(results.FILE.read_text("utf-8").splitlines())
    saved = [tuple(line[:2]) for line in lines]
    assert len(set(saved)) == len(saved)
    assert set(saved) <= {case for name in GROUPS for case in select(name)}


def test_the_ablation_has_a_case_for_each_fast_path():
    assert set(ablate.CASES) == set(FastPath)
    assert all(ablate.CASES.values())


def test_each_headline_names_cases_that_exist():
    cases = [case for name in GROUPS for case in select(name)]
    measured = {case: Result(*case, ratio="2") for case in cases}
    for headline in page.HEADLINES:
        names = headline.cases + headline.held_aside
        assert len(page.named(measured, names)) == len(names)
        assert all(GROUPS[group].is_held_aside for group, _ in headline.held_aside)


def test_the_worst_loss_is_a_headline_even_on_a_set_held_aside():
    cases = [*select("lda"), *select("aside-search:glass"), *select("tall-logit")]
    measured = {
        case: Result(*case, peer="rival", ratio=ratio)
        for case, ratio in zip(cases, ["0.9", "0.4", "1.0", "3"], strict=True)
    }
    assert [result.ratio for result in page.losses(measured)] == ["0.4", "0.9"]
    assert page.headline_table(measured).endswith("Choosing C, glass |  | 0.40× |")


def test_a_group_has_a_mean_once_all_its_cases_are_measured():
    cases = zip(select("multinomial"), ["1", "2", "8", "16"], strict=True)
    measured = {case: Result(*case, ratio=ratio) for case, ratio in cases}
    assert list(page.in_order(measured))[-1].ratio == "4.00"
    measured.popitem()
    assert list(page.in_order(measured)) == list(measured.values())


def test_texts_choose_among_the_cases_of_a_group():
    assert select("first-poisson:500,000:Frame") == [
        ("first-poisson", "First Poisson, 500,000 × 100, frame")
    ]
    with pytest.raises(ValueError, match="matches none of: .*vehicle"):
        select("linear-svm:iris")
    with pytest.raises(ValueError, match="no group '9'; choose from tall-logit"):
        select("9")


def test_a_run_saves_each_case_as_it_ends_and_keeps_the_others(tmp_path, monkeypatch):
    def taking(seconds, **attributes):
        return lambda: SimpleNamespace(seconds=seconds, **attributes)

    def raising(error):
        def build():
            raise error

        return build

    cases = {
        "raced": lambda: Case(taking(2), [Peer("rival", taking(5), tunable=False)]),
        "skipped": raising(MissingData()),
        "alone": lambda: Case(taking(4, converged_=False), peers=[]),
        "interrupted": raising(KeyboardInterrupt()),
    }
    monkeypatch.setitem(GROUPS, "toy", Group(cases))
    file = tmp_path / "results.csv"
    file.touch()
    for title in ("raced", "skipped"):
        results.save(Result("toy", title, "9"), file)
    before = file.read_bytes()
    command.main(["toy:raced", "--no-save"], file)
    assert file.read_bytes() == before
    with pytest.raises(KeyboardInterrupt):
        command.main(["toy"], file)
    assert list(results.load(file).values()) == [
        Result("toy", "alone", "4", "4", note="not converged"),
        Result("toy", "raced", "2", "2", "rival", "5", "2.50"),
        Result("toy", "skipped", "9"),
    ]

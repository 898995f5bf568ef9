"""The notebooks' sliders, with and without ipywidgets."""

import sys

import pytest

from lfrac.studies import sliders


def test_moving_a_slider_draws_with_the_value_of_every_slider(monkeypatch):
    pytest.importorskip("ipywidgets")
    shown, drawn = [], []
    monkeypatch.setattr("IPython.display.display", shown.append)

    def draw(tau=0.5, pi=0.2):
        drawn.append((tau, pi))

    sliders(draw, tau=[0.1, 0.5, 1], pi=[0.1, 0.2])
    assert drawn == []
    assert repr(shown[0]) == "(In a running notebook, you can move tau and pi here.)"
    tau, pi, _ = shown[0].children
    tau.value = 1
    pi.value = 0.1
    assert drawn == [(1, 0.2), (1, 0.1)]


def test_without_ipywidgets_the_reader_is_told_what_to_call(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ipywidgets", None)

    def level_sets(pi=0.2):
        raise AssertionError("nothing is to be drawn")

    sliders(level_sets, pi=[0.1, 0.2])
    assert "call level_sets" in capsys.readouterr().out

"""The base of the two tabs: options, status panel, contour legend and result tables."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import partial
from typing import Any

from RadiomicStabilitySlicer.logic import display
from RadiomicStabilitySlicer.logic.measurements import (
    FeatureSelection,
    get_displayed_subject,
    get_feature_values,
)
from RadiomicStabilitySlicer.logic.module_logic import Logic
from RadiomicStabilitySlicer.widgets.form import Action, Form
from RadiomicStabilitySlicer.widgets.legend import Legend
from RadiomicStabilitySlicer.widgets.options import Options
from RadiomicStabilitySlicer.widgets.packages import Installer
from RadiomicStabilitySlicer.widgets.plot_link import PLOT_LINK
from RadiomicStabilitySlicer.widgets.results import Results
from RadiomicStabilitySlicer.widgets.status_panel import StatusPanel


class Tab(Form, ABC):
    def __init__(
        self, name: str, parent: Any, logic: Logic, installer: Installer, actions: dict[str, Action]
    ) -> None:
        """`actions` holds what each button does. They are disabled while a job runs."""
        super().__init__(name, parent)
        self.logic, self.installer = logic, installer
        buttons = {button: getattr(self.ui, button) for button in actions}
        self.options = Options(self.ui.optionsSlot, name, self.on_options_changed)
        self.status_panel = StatusPanel(self.ui.activitySlot, list(buttons.values()))
        self.legend = Legend(self.ui.contoursSlot)
        self.results = Results(self.ui.resultsSlot, self.status_panel, self._plot_with_link)
        for button, action in actions.items():
            self.status_panel.connect_button(buttons[button], action)

    def restore(self) -> None:
        super().restore()
        self.options.restore()
        self.legend.refresh()
        self.results.clear()
        self.status_panel.set_status()
        self.ui.inputsSection.collapsed = False

    def collapse_inputs(self) -> None:
        """Collapse the sections above the results, and scroll up, so that those are in view."""
        self.ui.inputsSection.collapsed = self.options.ui.section.collapsed = True
        ancestor = self.widget
        while ancestor := ancestor.parentWidget():
            if ancestor.inherits("QScrollArea"):
                ancestor.verticalScrollBar().value = 0

    def _plot_with_link(self, selection: FeatureSelection) -> str:
        PLOT_LINK.set_handler(
            lambda row: self.status_panel.run_with_error_display(partial(self._show_point, row))
        )
        return self.plot(selection)

    def _show_point(self, row: int) -> None:
        result, selection = self.results.result, self.results.selected
        if result and selection:
            measurement = get_feature_values(result, selection).loc[[row]].iloc[0]
            # A change between time points, or an imported table, has no contours.
            if result.metadata.lesions and measurement["subject"] != get_displayed_subject(result):
                self.show_subject(measurement["subject"])
            self.results.set_caption(display.show_measurement(measurement))

    @abstractmethod
    def show_subject(self, subject: str) -> None:
        """Display the measured contours of a subject of the current result."""

    def on_options_changed(self) -> None:
        """Handle a change of the protocol, a perturbation size or the binning."""

    @abstractmethod
    def show_saved_result(self) -> None:
        """Fill the tables from the result that is stored in the scene."""

    @abstractmethod
    def plot(self, selection: FeatureSelection) -> str:
        """Display a feature of the current result, and return a caption."""

// The part of the feature dialog that leads from a feature to its patients.

function createLesionPlots(lesions, highlightedSubject, onSelect) {
  const createPanel = (title, chart, note) =>
    createElement("div", {}, createElement("h3", {}, title), chart, createNote(note));
  if (!lesions.length) return [createNote("No lesion has two values to plot.")];
  const hint = "Select a point by mouse or arrow keys.";
  if (lesions.length === 1) {
    return [createPanel("Values", plotMeasurements(lesions[0], onSelect), `The first is black. ${hint}`)];
  }
  const { chart, summary } = plotBlandAltman(lesions, highlightedSubject, onSelect);
  const firstNames = getUnique(lesions.map(([first]) => first.name));
  const firstName = firstNames.length > 1 ? "" : ` (${firstNames[0]})`;
  const hasHighlight = lesions.some(([first]) => first.lesion.subject === highlightedSubject);
  const highlight = hasHighlight ? `; ${highlightedSubject} is orange` : "";
  const legend = `The first measurement${firstName} is black${highlight}. ${hint}`;
  return [
    createPanel("Values per lesion", plotLesionValues(lesions, highlightedSubject, onSelect), legend),
    createPanel("Bland-Altman", chart, summary),
  ];
}

function createAffectedList(affectedRows, lesions, showLesion) {
  if (!affectedRows.length) return "";
  const items = affectedRows.flatMap((row, i) => {
    const lesion = lesions[row.lesion_index];
    const name = showLesion ? createButton(lesion.name, () => showLesion(lesion)) : lesion.name;
    return [i ? ", " : "", name, ` (${formatRange(row)})`];
  });
  return createElement("p", { class: "most-affected" }, `Most affected by ${affectedRows[0].comparison}: `, items, ".");
}

function createValuesPanel(row) {
  const { substudy, group, feature } = row;
  const comparisons = new Map(substudy.values.comparisons);
  if (!comparisons.size) return "";
  if (row.binning !== substudy.binnings[0]) {
    return createNote(`Values and patients are shown at ${substudy.binnings[0]} only.`);
  }
  const isInGroup = (lesion) => row.verdict === undefined || lesion.group === group;
  const lesions = selectRows(substudy.tables.lesions);
  const measurements = getMeasurements(row);
  const affectedRows = selectRows(substudy.tables.mostAffected, { feature, group });
  const limitingSource = row.limiting_source ?? row.source;
  const viewer = substudy.slices.length ? new ContourViewer(substudy) : null;
  const selection = createElement("p", { class: "note", "aria-live": "polite" });
  const plots = createElement("div", { class: "plots" });
  const controls = createElement("div", { class: "controls" });
  const comparisonMenu = createMenu("Values under", toOptions([...comparisons.keys()]), () => {
    showComparison();
    showLesion?.(shownLesion);
  });
  const limitingComparison = affectedRows[0]?.comparison ?? limitingSource;
  if (comparisons.has(limitingComparison)) comparisonMenu.select.value = limitingComparison;
  let shownLesion = lesions[affectedRows[0]?.lesion_index] ?? lesions.find(isInGroup);
  const getCompared = () => Array.from(decodeArray(comparisons.get(comparisonMenu.select.value)), (i) => measurements[i]);
  const showLesion = viewer && ((lesion) => {
    shownLesion = lesion;
    const names = new Set(getCompared().map(({ name }) => name));
    viewer.show({ lesion, comparison: { label: comparisonMenu.select.value, names } });
  });

  function selectMeasurement(measurement) {
    const { lesion, name, value } = measurement;
    shownLesion = lesion;
    if (viewer) viewer.show(measurement);
    else selection.textContent = `${lesion.name}: ${name}, ${formatSignificant(value, 4)}`;
  }

  function showComparison() {
    const byLesion = [...groupBy(getCompared().filter(({ lesion }) => isInGroup(lesion)), ({ lesion }) => lesion.index).values()];
    const names = getUnique(byLesion.flatMap(([, ...others]) => others.map(({ name }) => name)));
    const options = names.length > 1 ? [["", "all others"], ...toOptions(names)] : [];
    const measurementMenu = createMenu("Compare the first with", options, drawPlots);
    const totalCount = lesions.filter(isInGroup).length;
    const plottedCount = getUnique(measurements.map(({ lesion }) => lesion)).filter(isInGroup).length;
    const note = plottedCount < totalCount
      ? `A sample of ${plottedCount} of the ${totalCount} lesions, which favors the most affected.` : "";
    // The first menu stays in place, so that it keeps the keyboard focus.
    while (controls.children.length > 1) controls.lastChild.remove();
    controls.append(measurementMenu.element, createElement("span", { class: "note" }, note));

    function drawPlots() {
      const isSelected = ({ value, name }, i) =>
        !isMissing(value) && (i === 0 || ["", name].includes(measurementMenu.select.value));
      const plotted = byLesion.map((lesion) => lesion.filter(isSelected)).filter((lesion) => lesion.length > 1);
      plots.replaceChildren(...createLesionPlots(plotted, row.flipped_by, selectMeasurement));
    }
    drawPlots();
  }

  controls.append(comparisonMenu.element);
  showComparison();
  showLesion?.(shownLesion);
  return createElement("div", { class: "values" },
    createAffectedList(affectedRows, lesions, showLesion), controls,
    createElement("div", { class: "panels" }, plots, viewer?.element ?? ""), selection);
}

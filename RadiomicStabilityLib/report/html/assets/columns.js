// The columns of the two feature tables. A view holds the rows and columns of one group (or lesion)
// and one binning. An A4 page has room only for the columns that are `isPrinted`.

const VERDICT_ORDER = ["robust", "indeterminate", "not_robust", "undefined", "not_tested"];

const defineTextColumn = (name, heading, help, format = formatLabel) => ({
  heading, help, getSortKey: (row) => row[name], renderCell: (row) => (isMissing(row[name]) ? "" : format(row[name])),
});
const defineNumberColumn = (name, heading, help, format = formatSignificant) =>
  ({ ...defineTextColumn(name, heading, help, format), isNumber: true });
const formatTwoDecimals = (value) => formatFixed(value, 2);
const formatShortIcc = (value) => formatIcc(value, 2);

const FEATURE_COLUMN = {
  heading: "Feature",
  isPrinted: true,
  getSortKey: getDisplayName,
  renderCell: (row) => createElement("button", { tabindex: -1 }, getDisplayName(row)),
};
const markPrinted = (column) => ({ ...column, isPrinted: true });

const VERDICT_COLUMNS = {
  verdict: {
    heading: "Verdict",
    help: "The worst verdict over the sources used for selection.",
    // Within a verdict, the highest lower bound comes first.
    getSortKey: (row) => 10 * VERDICT_ORDER.indexOf(row.verdict) - Math.max(-1, row.ci_low || 0),
    renderCell: (row) => createVerdictLabel(row.verdict),
  },
  limiting_source:
    defineTextColumn("limiting_source", "Limited by", "The source that gives that verdict.", String),
  icc: defineNumberColumn("icc", "ICC", "Under the limiting source.", formatIcc),
  ci_low: {
    ...defineNumberColumn("ci_low", INTERVAL_HEADING, "The confidence interval of that ICC. It is sorted by its lower bound."),
    renderCell: formatInterval,
  },
};

// Each is shown only if some row of the view has a value.
const DIAGNOSTIC_COLUMNS = {
  min_reader_dice: defineNumberColumn("min_reader_dice", "Needs Dice",
    "The lowest mean Dice between readers at which the feature is robust.", formatTwoDecimals),
  n: defineNumberColumn("n", "Lesions", "The number of lesions in the limiting source's ICC.", formatInteger),
  rank_icc: defineNumberColumn("rank_icc", "Rank ICC",
    "The limiting source's ICC of ranks. If it is much lower, a few extreme lesions raise the ICC.",
    formatShortIcc),
  site_effect: defineNumberColumn("site_effect", "Site effect (%)",
    "The percentage of the feature's variance that lies between sites. The ICCs are within sites.",
    (fraction) => formatInteger(100 * fraction)),
  volume_correlation: markPrinted(defineNumberColumn("volume_correlation", "r with volume",
    "Spearman's correlation with the baseline mask's volume.", formatTwoDecimals)),
  icc_without_volume: defineNumberColumn("icc_without_volume", "ICC without volume",
    "The limiting source's ICC after regressing out lesion size.", formatShortIcc),
  smallest_detectable_change: defineNumberColumn("smallest_detectable_change", "Detectable change",
    "The change in one lesion, in the feature's units, that errors exceed 5% of the time. It comes "
    + "from real rescans where there are enough, and is blank if the error depends on the value."),
  repeatability_percent: defineNumberColumn("repeatability_percent", "Repeat. (%)",
    "The repeatability coefficient as a percentage, for positive features. Use it where errors "
    + "grow with the value, as for volume."),
  tolerance_mm: {
    ...defineNumberColumn("tolerance_mm", "Tolerance (mm)",
      "The margin error at which the ICC falls below the threshold; > means that no tested one did."),
    renderCell: (row) =>
      `${row.tolerance_reached === "no" && row.tolerance_mm ? "> " : ""}${formatTwoDecimals(row.tolerance_mm)}`,
  },
  subjects_needed: defineNumberColumn("subjects_needed", "Required sample size",
    "The total number of subjects that would resolve an indeterminate verdict at the same ICC.",
    formatInteger),
  cluster: {
    ...defineNumberColumn("cluster", "Cluster",
      "The feature's correlation cluster. ★ marks the cluster's representative."),
    isPrinted: true,
    renderCell: (row) => `${row.representative === "yes" ? "★ " : ""}${formatInteger(row.cluster)}`,
  },
  flipped_by: defineTextColumn("flipped_by", "Influential subject",
    "A subject whose removal changes the verdict.", String),
};

// Columns of verdicts.csv that are shown within another column, or in the feature dialog.
const HIDDEN_COLUMN_NAMES = [
  "group", "binning", "feature", "ci_high", "verdict_without", "representative", "tolerance_reached", "rule",
];

// Return the columns that a protocol adds to verdicts.csv, such as `paper_verdict`.
function buildProtocolColumns() {
  const commonNames = [...HIDDEN_COLUMN_NAMES, ...Object.keys({ ...VERDICT_COLUMNS, ...DIAGNOSTIC_COLUMNS })];
  return Object.entries(getColumns("verdicts"))
    .filter(([name]) => !commonNames.includes(name) && !name.endsWith("reason"))
    .map(([name, column]) => {
      const heading = formatLabel(name).replace(/\bicc\b/, "ICC").replace(/^./, (first) => first.toUpperCase());
      if (column.categories) return { ...defineTextColumn(name, heading), isPrinted: name === "paper_verdict" };
      return defineNumberColumn(name, heading, "", heading.includes("ICC") ? formatIcc : formatSignificant);
    });
}

// Return defineColumn(source) for each source in `rows`, which has a row per feature and source.
function buildSourceColumns(rows, defineColumn) {
  return [...groupBy(rows, (row) => row.source)].map(([source, sourceRows]) => {
    const rowsByFeature = new Map(sourceRows.map((row) => [row.matrixName, row]));
    const { getSortKey, renderCell, ...properties } = defineColumn(source);
    const bindToSource = (accessor) => (row) =>
      rowsByFeature.has(row.matrixName) ? accessor(rowsByFeature.get(row.matrixName)) : "";
    return {
      ...properties, isNumber: true, getSortKey: bindToSource(getSortKey), renderCell: bindToSource(renderCell),
    };
  });
}

// Return a column per source, with the lowest ICC of its conditions that are used for selection.
function buildIccColumns(group, binning) {
  const columnNames = ["feature", "source", "comparison", "counts", "icc", "verdict"];
  const stability = selectFeatureRows("stability", { group, binning }, columnNames)
    .filter((row) => row.counts !== "no" || row.comparison === row.source);
  const rowsBySource = groupBy(stability, (row) => row.source);
  if (rowsBySource.size < 2) return [];
  const lowestRows = [...rowsBySource.values()].flatMap((sourceRows) =>
    [...groupBy(sourceRows, (row) => row.matrixName).values()].map((rows) =>
      rows.reduce((a, b) => (b.icc < a.icc || isMissing(a.icc) ? b : a))));
  return buildSourceColumns(lowestRows, (source) => ({
    heading: `ICC ${source}`,
    help: "Under this source alone, in the color of its verdict; of several conditions, the lowest.",
    getSortKey: (row) => row.icc,
    renderCell: (row) => (isMissing(row.icc) ? "" : createVerdictLabel(row.verdict, formatShortIcc(row.icc))),
  }));
}

function buildVerdictsView(group, binning) {
  const rows = selectFeatureRows("verdicts", { group, binning });
  const diagnosticColumns = Object.entries(DIAGNOSTIC_COLUMNS)
    .filter(([name]) => rows.some((row) => !isMissing(row[name])))
    .map(([, column]) => column);
  const columns = [
    FEATURE_COLUMN, ...Object.values(VERDICT_COLUMNS).map(markPrinted), ...buildProtocolColumns(),
    ...buildIccColumns(group, binning), ...diagnosticColumns,
  ];
  return { rows, columns };
}

const LARGEST_CV_HEADING = "Largest CV %";

function buildSensitivityView(lesion, binning) {
  const sensitivity = selectFeatureRows("sensitivity", { lesion, binning });
  const rows = [...groupBy(sensitivity, (row) => row.matrixName).values()].map((featureRows) => {
    const candidates = featureRows.filter((row) => row.source !== "binning" || featureRows.length === 1);
    const measure = candidates.some((row) => !isMissing(row.cv)) ? "cv" : "sd";
    return candidates.reduce((a, b) => (b[measure] > a[measure] || isMissing(a[measure]) ? b : a));
  });
  const columns = [
    FEATURE_COLUMN,
    defineNumberColumn("cv", LARGEST_CV_HEADING, "Under the source that moves it most.", formatPercent),
    defineNumberColumn("baseline", "Baseline", "The value for the unperturbed mask.",
      (value) => formatSignificant(value, 4)),
    {
      ...defineTextColumn("source", "Most sensitive to", "The source with the largest CV (or SD), other than binning."),
      renderCell: (row) => (row.sd > 0 ? row.source : ""),
    },
    { ...defineNumberColumn("low", "Range", "Under that source."), renderCell: formatRange },
    defineNumberColumn("sd", "SD", "Under that source."),
  ].map(markPrinted);
  columns.push(
    ...buildSourceColumns(sensitivity, (source) =>
      defineNumberColumn("cv", `CV % ${source}`, "For positive features on a ratio scale.", formatPercent)));
  if (getColumns("sensitivity").projected_icc) {
    columns.push(markPrinted(defineNumberColumn("projected_icc", "Projected ICC",
      "The ICC from that SD and the between-lesion SD of the reference study.", formatIcc)));
  }
  return { rows, columns };
}

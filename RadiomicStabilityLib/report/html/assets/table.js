// A feature table with its controls, sorting, pagination and export.

const INITIAL_ROW_LIMIT = 120;
// A lower bound, from which the number of rows that fit the window is estimated.
const MIN_ROW_PIXELS = 24;
const TABLE_DEFINITIONS = {
  verdicts: {
    partition: { column: "group", label: "Group" },
    buildView: buildVerdictsView,
    defineFilters: defineVerdictFilters,
    sortOrder: { heading: "Verdict", sign: 1 },
  },
  sensitivity: {
    partition: { column: "lesion", label: "Lesion" },
    buildView: buildSensitivityView,
    defineFilters: defineSensitivityFilters,
    sortOrder: { heading: LARGEST_CV_HEADING, sign: -1 },
  },
};

const getCellClass = (column) => `${column.isNumber ? "number" : ""} ${column.isPrinted ? "" : "screen-only"}`;
const getInputValue = (input) => (input.type === "checkbox" ? input.checked : input.value);

class FeatureTable {
  constructor(root) {
    const { partition, buildView, defineFilters, sortOrder } = TABLE_DEFINITIONS[root.id];
    Object.assign(this, { root, partition, buildView, sortOrder, rowLimit: INITIAL_ROW_LIMIT });
    this.filters = defineFilters(selectFeatureRows(root.id, {})).filter(Boolean);
    this.createControls();
    this.addActions();
    this.restoreState();
    this.loadView();
    this.appendRows(this.rowLimit);
    // Following a link within the page creates a history entry that has no state yet.
    addEventListener("hashchange", () => this.saveState());
  }

  createControls() {
    const [loadView, renderRows] = [() => this.loadView(), () => this.renderRows()];
    const binnings = toOptions(getUnique(DATA.substudies.flatMap((substudy) => substudy.binnings)));
    if (getUnique(DATA.substudies.map((substudy) => substudy.binnings[0])).length > 1) binnings.unshift(["", "primary"]);
    const partitions = toOptions(listCategories(this.root.id, this.partition.column));
    const scopeMenus = [createMenu(this.partition.label, partitions, loadView), createMenu("Binning", binnings, loadView)];
    [this.partitionSelect, this.binningSelect] = scopeMenus.map((menu) => menu.select);
    const label = "Search features";
    this.searchInput = createElement("input", { type: "search", placeholder: label, "aria-label": label, autocomplete: "off" });
    this.searchInput.addEventListener("input", renderRows);
    const filterControls = this.filters.map(({ label, options }) =>
      (options ? createMenu(label, options, renderRows) : createCheckbox(label, renderRows)));
    this.filterInputs = filterControls.map((control) => control.select ?? control.input);
    this.inputs = [this.searchInput, this.partitionSelect, this.binningSelect, ...this.filterInputs];
    this.root.querySelector(".controls")
      .append(this.searchInput, ...[...scopeMenus, ...filterControls].map((control) => control.element));
  }

  addActions() {
    const formatNames = () => this.matches.map((row) => `${row.matrixName}\n`).join("");
    const status = this.root.querySelector(".export-status");
    const actions = {
      ".show-more": () => {
        const firstNewIndex = this.rowLimit;
        this.rowLimit *= 4;
        this.renderRows();
        this.appendRows(this.rowLimit);
        this.focusRow(this.root.querySelector("tbody").rows[firstNewIndex]);
      },
      ".copy-names": () => navigator.clipboard.writeText(formatNames()).then(
        () => { status.textContent = `Copied ${this.matches.length} of the names.`; },
        () => { status.textContent = "The browser refused to copy. Download the names instead."; }),
      ".download-names": () => saveFile("feature_names.txt", formatNames()),
      ".download-rows": () => {
        const hasValue = (name) => this.rows.some((row) => !isMissing(row[name]));
        saveFile("listed_features.csv", formatCsv(this.matches, Object.keys(getColumns(this.root.id)).filter(hasValue)));
      },
    };
    for (const [selector, action] of Object.entries(actions)) {
      this.root.querySelector(selector).addEventListener("click", action);
    }
    this.root.querySelector("tbody").addEventListener("keydown", (event) => {
      const { previousSibling, nextSibling, parentNode } = event.target.closest("tr");
      const targets = { ArrowUp: previousSibling, ArrowDown: nextSibling, Home: parentNode.firstChild, End: parentNode.lastChild };
      if (!targets[event.key]) return;
      event.preventDefault();
      this.focusRow(targets[event.key]);
    });
  }

  // Only one feature is in the tab order, so that Tab leaves the table in one step.
  setTabStop(rowElement) {
    this.tabStop?.setAttribute("tabindex", -1);
    this.tabStop = rowElement?.querySelector("button");
    this.tabStop?.setAttribute("tabindex", 0);
  }

  focusRow(rowElement) {
    this.setTabStop(rowElement);
    this.tabStop.focus();
  }

  // The history entry, unlike the browser's own form restoration, restores before the rows render.
  saveState() {
    const state = { values: this.inputs.map(getInputValue), sortOrder: this.sortOrder };
    history.replaceState({ ...history.state, [this.root.id]: state }, "");
  }

  restoreState() {
    const state = history.state?.[this.root.id];
    // The report may have been rewritten since, with other controls or options.
    if (state?.values.length !== this.inputs.length) return;
    this.sortOrder = state.sortOrder;
    this.inputs.forEach((input, i) => {
      input[input.type === "checkbox" ? "checked" : "value"] = state.values[i];
      if (input.selectedIndex < 0) input.selectedIndex = 0;
    });
  }

  loadView() {
    Object.assign(this, this.buildView(this.partitionSelect.value, this.binningSelect.value));
    this.root.querySelector("thead").replaceChildren(
      createElement("tr", {}, this.columns.map((column) => this.createHeaderCell(column))));
    this.root.querySelector("dl").replaceChildren(...this.columns
      .filter((column) => column.help)
      .flatMap((column) => {
        const attributes = column.isPrinted ? {} : { class: "screen-only" };
        return [createElement("dt", attributes, column.heading), createElement("dd", attributes, column.help)];
      }));
    this.renderRows();
  }

  createHeaderCell(column) {
    const cell = createElement("th", { class: getCellClass(column), title: column.help ?? "" },
      createElement("button", {}, column.heading));
    cell.addEventListener("click", () => {
      const isSortColumn = this.sortOrder?.heading === column.heading;
      const sign = isSortColumn ? -this.sortOrder.sign : column.isNumber ? -1 : 1;
      this.sortOrder = { heading: column.heading, sign };
      this.renderRows();
    });
    return cell;
  }

  // Sort `rows` in place, with missing values last in both directions.
  sortRows(rows) {
    const columnIndex = this.columns.findIndex((column) => column.heading === this.sortOrder?.heading);
    this.root.querySelectorAll("th").forEach((cell, i) => {
      const direction = i !== columnIndex ? "none" : this.sortOrder.sign > 0 ? "ascending" : "descending";
      cell.setAttribute("aria-sort", direction);
    });
    if (columnIndex < 0) return rows;
    const { getSortKey } = this.columns[columnIndex];
    const collator = new Intl.Collator("en", { numeric: true });
    return rows.sort((first, second) => {
      const [a, b] = [getSortKey(first), getSortKey(second)];
      if (isMissing(a) || isMissing(b)) return isMissing(a) - isMissing(b);
      return this.sortOrder.sign * (typeof a === "string" ? collator.compare(a, b) : (a > b) - (a < b));
    });
  }

  filterRows() {
    const searchTerms = this.searchInput.value.toLowerCase().split(/\s+/);
    const scope = { [this.partition.column]: this.partitionSelect.value, binning: this.binningSelect.value };
    let rows = this.rows.filter((row) => searchTerms.every((term) =>
      `${row.matrixName} ${getDisplayName(row)}`.toLowerCase().includes(term)));
    this.filters.forEach((filter, i) => {
      const value = getInputValue(this.filterInputs[i]);
      // The printed page lists only the filters that are in use.
      this.filterInputs[i].parentNode.classList.toggle("screen-only", !value);
      if (value) rows = filter.apply(rows, value, scope);
    });
    return rows;
  }

  // Extend the table to `rowCount` rows. It is `aria-busy` until it has all rows up to `rowLimit`.
  appendRows(rowCount) {
    const body = this.root.querySelector("tbody");
    body.append(...this.matches.slice(body.rows.length, rowCount).map((row) => (row.element ??= this.createRow(row))));
    body.setAttribute("aria-busy", body.rows.length < Math.min(this.matches.length, this.rowLimit));
  }

  // Layout takes most of a filter's time, so rows beyond the window follow after the first paint.
  renderRows() {
    const matches = (this.matches = this.sortRows(this.filterRows()));
    this.root.querySelector("tbody").replaceChildren();
    this.appendRows(Math.min(this.rowLimit, Math.ceil(innerHeight / MIN_ROW_PIXELS)));
    requestAnimationFrame(() => setTimeout(() => matches === this.matches && this.appendRows(this.rowLimit)));
    this.setTabStop(matches[0]?.element);
    const isTruncated = this.rowLimit < matches.length;
    const suffix = isTruncated ? `; the first ${this.rowLimit} are shown, and all are exported` : "";
    this.root.querySelector(".row-count").textContent = `${this.matches.length} of ${this.rows.length} features${suffix}.`;
    this.root.querySelector(".show-more").hidden = !isTruncated;
    this.root.querySelector(".export-status").textContent = "";
    this.saveState();
  }

  createRow(row) {
    const element = createElement("tr", {}, this.columns.map((column) =>
      createElement("td", { class: getCellClass(column) }, column.renderCell(row))));
    element.addEventListener("click", () => {
      this.focusRow(element);
      openFeatureDialog(row);
    });
    return element;
  }
}

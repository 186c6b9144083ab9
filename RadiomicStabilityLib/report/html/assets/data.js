// Decodes the data that page_data.py embeds in the page.

const DATA = JSON.parse(document.getElementById("data").textContent);
const TYPED_ARRAYS = {
  uint8: Uint8Array, uint16: Uint16Array, uint32: Uint32Array,
  float32: Float32Array, float64: Float64Array,
};
const MISSING_CODE = 65535;

function decodeBase64(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) bytes[i] = binary.charCodeAt(i);
  return bytes;
}

async function decompressBase64(text) {
  const stream = new Response(decodeBase64(text)).body.pipeThrough(new DecompressionStream("gzip"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

// Return the typed array of a base64-encoded column. The result is cached in `encoded.array`.
function decodeArray(encoded) {
  encoded.array ??= new TYPED_ARRAYS[encoded.type](decodeBase64(encoded.bytes).buffer);
  return encoded.array;
}

function getCell(column, rowIndex) {
  const value = decodeArray(column)[rowIndex];
  return column.categories ? column.categories[value] : value;
}

// Return the rows of `table` that have each column value in `filter`, with their `index`.
// `columnNames`, if given, are the only columns that are decoded.
function selectRows(table, filter = {}, columnNames = null) {
  if (!table) return [];
  const columns = Object.entries(table).filter(([name]) => columnNames?.includes(name) ?? true);
  // Text is compared by its code, and each condition scans only what the previous ones retained.
  let indices = Uint32Array.from(decodeArray(columns[0][1]).keys());
  for (const [name, value] of Object.entries(filter)) {
    const cells = decodeArray(table[name]);
    const expected = table[name].categories?.indexOf(value) ?? value;
    indices = indices.filter((index) => cells[index] === expected);
  }
  // Copying one template gives all rows the same shape, which adding properties singly would not.
  const template = Object.fromEntries([["index", 0], ...columns.map(([name]) => [name, null])]);
  const rows = Array.from(indices, (index) => ({ ...template, index }));
  for (const [name, column] of columns) {
    const [cells, { categories }] = [decodeArray(column), column];
    indices.forEach((index, i) => { rows[i][name] = categories ? categories[cells[index]] : cells[index]; });
  }
  return rows;
}

// Return the rows of the table `name` in all substudies. An empty `binning` is each one's primary.
// A row also has its `substudy`, its `featureIndex`, and the feature's `matrixName` in matrix.csv.
function selectFeatureRows(name, { binning, ...filter }, columnNames = null) {
  return DATA.substudies.flatMap((substudy) => {
    substudy.featureIndices ??= new Map(substudy.features.map((feature, index) => [feature, index]));
    const rows = selectRows(substudy.tables[name], { ...filter, binning: binning || substudy.binnings[0] }, columnNames);
    return rows.map((row) => Object.assign(row, {
      substudy, featureIndex: substudy.featureIndices.get(row.feature), matrixName: substudy.prefix + row.feature,
    }));
  });
}

const getFeatureClass = (row) => getCell(row.substudy.tables.featureNames.family, row.featureIndex);
const getImageType = (row) => getCell(row.substudy.tables.featureNames.image_type, row.featureIndex);
const getDisplayName = (row) => row.substudy.prefix + stripOriginalPrefix(row.feature);

// Return the distinct values of a text column of the table `name`, over all substudies.
const listCategories = (name, column) =>
  getUnique(DATA.substudies.flatMap(({ tables }) => tables[name]?.[column].categories ?? []));

// Return the columns of the table `name` by their names, over all substudies.
const getColumns = (name) => Object.assign({}, ...DATA.substudies.map(({ tables }) => tables[name]));

// Return every embedded measurement of the feature of `row`, with its `lesion` and its `value`.
function getMeasurements({ substudy, featureIndex }) {
  const { values, tables } = substudy;
  const [low, step] = [values.low, values.step].map((encoded) => decodeArray(encoded)[featureIndex]);
  const lesions = selectRows(tables.lesions);
  const rows = selectRows(values.rows);
  const codes = decodeArray(values.codes).subarray(featureIndex * rows.length);
  return rows.map(({ name, lesion_index }, i) => ({
    name, lesion: lesions[lesion_index], value: codes[i] === MISSING_CODE ? NaN : low + codes[i] * step,
  }));
}

const SOURCE_LABELS = new Map(Object.entries(DATA.sourceLabels));
const getSourceLabel = (source) => SOURCE_LABELS.get(source) ?? source;

// Format an ICC, with more than `digits` decimals if rounding would cross a substudy's threshold.
function formatIcc(value, digits = 3) {
  const isCrossed = ({ threshold }) => (Number(value.toFixed(digits)) >= threshold) !== (value >= threshold);
  while (digits < 6 && DATA.substudies.some(isCrossed)) digits++;
  return formatFixed(value, digits);
}

const formatIccBounds = (low, high) => (isMissing(low) ? "" : `${formatIcc(low)} to ${formatIcc(high)}`);
const formatInterval = (row) => formatIccBounds(row.ci_low, row.ci_high);
const formatRange = (row) =>
  isMissing(row.low) ? "" : `${formatSignificant(row.low, 4)} to ${formatSignificant(row.high, 4)}`;
const INTERVAL_HEADING = `${formatSignificant(100 * DATA.confidence, 4)}% interval`;

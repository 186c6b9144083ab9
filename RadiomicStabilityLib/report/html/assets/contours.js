// The viewer of one lesion's slice and contours, from the data of slice_data.py.

const SCALE_BAR_MM = 10;
const VARIANT_COLOR = "#b9a0ff";

// Return an SVG path along the outer pixel edges of the bit-packed `mask`.
function traceOutline(mask, [rowCount, columnCount]) {
  const isSet = (row, column) => {
    const index = row * columnCount + column;
    const isOnImage = row >= 0 && column >= 0 && row < rowCount && column < columnCount;
    return isOnImage && Boolean(mask[index >> 3] & (128 >> (index & 7)));
  };
  let path = "";
  for (let row = 0; row <= rowCount; row++) {
    for (let column = 0; column <= columnCount; column++) {
      if (isSet(row, column) !== isSet(row - 1, column)) path += `M${column} ${row}h1`;
      if (isSet(row, column) !== isSet(row, column - 1)) path += `M${column} ${row}v1`;
    }
  }
  return path;
}

function createImageUrl(grayLevels, [height, width]) {
  const canvas = createElement("canvas", { width, height });
  const pixels = new ImageData(width, height);
  grayLevels.forEach((level, i) => pixels.data.set([level, level, level, 255], 4 * i));
  canvas.getContext("2d").putImageData(pixels, 0, 0);
  return canvas.toDataURL();
}

async function decodeSlice({ bytes, shape, names, readingIndices }) {
  const content = await decompressBase64(bytes);
  const pixelCount = shape[0] * shape[1];
  const maskLength = Math.ceil(pixelCount / 8);
  const contours = names.map((name, i) => ({
    name,
    isReading: readingIndices.includes(i),
    path: traceOutline(content.subarray(pixelCount + i * maskLength), shape),
  }));
  return { imageUrl: createImageUrl(content.subarray(0, pixelCount), shape), contours };
}

// Return a layer per reading, per source of perturbations, and for a selected variant.
// A source is visible if it has variants among `comparison.names`, and then shows only those.
function buildLayers(contours, sourcesByVariant, selectedName, comparison) {
  const readings = contours.filter((contour) => contour.isReading);
  const variants = contours.filter((contour) => !contour.isReading);
  const sourceLayers = [...groupBy(variants, ({ name }) => sourcesByVariant.get(name))].map(([source, members]) => {
    const compared = members.filter(({ name }) => comparison?.names.has(name));
    const drawn = compared.length ? compared : members;
    return {
      label: drawn.length < members.length ? comparison.label : getSourceLabel(source),
      path: drawn.map(({ path }) => path).join(""),
      color: VARIANT_COLOR, width: drawn.length > 1 ? 0.7 : 1.5, isVisible: compared.length > 0,
    };
  });
  // Later readings are thinner, so that contours remain visible where they coincide.
  const readingLayers = readings.map(({ name, path }, i) => ({
    label: `${name}${i || name === "original" ? "" : " (baseline)"}${path ? "" : ", not in this slice"}`, path,
    color: DATA.readingColors[i % DATA.readingColors.length],
    width: 1.3 + Math.min(1.1, 4 / readings.length) * (readings.length - 1 - i), isVisible: true,
  }));
  const selectedLayers = variants.filter(({ name }) => name === selectedName).map(({ name, path }) => ({
    label: `${name}${path ? "" : ", not in this slice"}`, path, color: "white", width: 1.5, isVisible: true,
  }));
  return [...sourceLayers, ...readingLayers, ...selectedLayers];
}

function drawSlice({ shape: [rowCount, columnCount], spacing: [xMm, yMm] }, imageUrl, layers, title) {
  const [width, height] = [columnCount * xMm, rowCount * yMm];
  const legend = createElement("div", { class: "legend" });
  const outlines = layers.map(({ label, path, color, width: strokeWidth, isVisible }) => {
    const outline = createSvgElement("path", { class: "outline", d: path, stroke: color, "stroke-width": strokeWidth });
    const swatch = createSvgElement("svg", { class: "swatch", width: 12, height: 12 },
      createSvgElement("rect", { width: 12, height: 12, fill: color }));
    const updateVisibility = () => outline.toggleAttribute("hidden", !checkbox.input.checked);
    const checkbox = createCheckbox(createElement("span", {}, swatch, label), updateVisibility, isVisible);
    updateVisibility();
    legend.append(checkbox.element);
    return outline;
  });
  const image = createSvgElement("image", { href: imageUrl, width: columnCount, height: rowCount });
  const [barX, barY] = [0.04 * width, 0.96 * height];
  const view = createSvgElement(
    "svg", { class: "slice", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title },
    createSvgElement("g", { transform: `scale(${xMm} ${yMm})` }, image, outlines),
    drawLine("scale-bar", barX, barY, barX + SCALE_BAR_MM, barY));
  return [view, legend];
}

class ContourViewer {
  constructor(substudy) {
    this.substudy = substudy;
    this.sourcesByVariant = new Map(substudy.variantSources);
    this.heading = createElement("h3", { "aria-live": "polite" });
    this.body = createElement("div");
    this.element = createElement("div", { class: "contour-viewer" }, this.heading, this.body);
  }

  // Show `lesion` with the variants of `comparison`, or with the measurement `name` and its `value`.
  async show({ lesion, name, value, comparison }) {
    const request = (this.latestRequest = {});
    const slice = this.substudy.slices[lesion.index];
    const decoded = slice && await decodeSlice(slice);
    if (request !== this.latestRequest) return;
    this.heading.textContent = name ? `${lesion.name}: ${name}, ${formatSignificant(value, 4)}` : lesion.name;
    if (!decoded) {
      this.body.replaceChildren(createNote("This report has no image of this lesion."));
      return;
    }
    const layers = buildLayers(decoded.contours, this.sourcesByVariant, name, comparison);
    const notes = [`The widest slice, from ${slice.window.join(" (black) to ")} (white). The bar is ${SCALE_BAR_MM} mm long.`];
    if (slice.step > 1) notes.push(`Downsampled by a factor of ${slice.step}.`);
    if (name && !slice.names.includes(name)) {
      notes.push(this.sourcesByVariant.has(name)
        ? `${name} has the baseline's contour.` : `${name} was drawn on another image, and is not shown.`);
    }
    this.body.replaceChildren(
      ...drawSlice(slice, decoded.imageUrl, layers, `Contours of ${lesion.name}`), createNote(notes.join(" ")));
  }
}

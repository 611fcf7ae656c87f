// Draws the figures that Python prepared. panels.js calls drawFigure, and again after a resize.

const CAN_HOVER = matchMedia("(hover: hover)").matches;
// A tap may arrive as two clicks, which must not undo the zoom.
const PLOT_CONFIG = { displayModeBar: false, showTips: false, doubleClick: CAN_HOVER && "autosize" };
const LETTER = 6.6; // pixels, about
const LINE = 15;
const NARROW_CELL = 32; // Plotly would shrink the figure of a narrower one out of sight
const SMALLEST_TEXT = 9;

// For each chart's element: its figure, the span in view, and the names that the reader has hidden.
const charts = new WeakMap();

function sizeOf(body) {
  return { width: body.clientWidth, height: body.clientHeight };
}

// The span stays when another model is chosen, so that the two can be compared.
async function drawFigure(body, figure) {
  const isNew = !charts.has(body);
  const chart = charts.get(body) ?? { body, key: make("div", "key"), span: null, hidden: new Set() };
  charts.set(body, Object.assign(chart, { figure }));
  if (isNew) body.before(chart.key);
  if (chart.span) {
    const [first, last] = wholeSpan(figure);
    if (chart.span[1] < first || last < chart.span[0]) chart.span = null;
  }
  const leastWidth = figure.layout.meta.leastWidth ?? 0;
  body.style.minWidth = `${leastWidth}px`;
  body.parentElement.style.setProperty("--least-width", `${leastWidth + 34}px`);
  await plot(chart);
  if (isNew) body.on("plotly_relayout", (changes) => followZoom(chart, changes));
}

async function plot(chart) {
  const { body, figure, span, hidden } = chart;
  const data = figure.data.filter(({ name }) => !hidden.has(name));
  let shown = { data, layout: structuredClone(figure.layout) };
  if (figure.layout.meta.isOverTime) shown = inView(shown, span, lettersIn(body.clientWidth - 170));
  drawKey(chart, shown.layout.meta.note);
  fitLabels(body, shown);
  const layout = { ...shown.layout, ...sizeOf(body), showlegend: false, template: page.theme };
  // On a touch screen, dragging a chart must scroll the page.
  if (!CAN_HOVER) layout.dragmode = false;
  await Plotly.react(body, shown.data, layout, PLOT_CONFIG);
}

function followZoom(chart, changes) {
  const isMoved = Object.keys(changes).some((key) => /^xaxis\.(auto)?range/.test(key));
  if (!isMoved || !chart.figure.layout.meta.isOverTime) return;
  const { autorange, range } = chart.body.layout.xaxis;
  chart.span = autorange ? null : range.map(millisecondsOf);
  plot(chart);
}

// The key.

function make(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function drawKey(chart, note) {
  const { data, layout } = chart.figure;
  const isListed = ({ name, showlegend }) => name && showlegend !== false;
  const listed = new Map(data.filter(isListed).map((trace) => [trace.name, trace]));
  const traces = layout.showlegend || listed.size > 1 ? [...listed.values()] : [];
  const levels = (layout.shapes ?? []).filter(isListed);
  const focused = [...chart.key.querySelectorAll("button")].indexOf(document.activeElement);
  chart.key.replaceChildren(
    ...traces.map((trace) => toggle(chart, trace)),
    ...levels.map((level) => Object.assign(entry(level), { disabled: true })),
    ...(note ? [make("span", "note", note)] : []),
    ...(layout.meta.isOverTime ? [zoomButtons(chart)] : []),
  );
  chart.key.querySelectorAll("button")[focused]?.focus();
}

function colourOf({ mode, line, marker, fillcolor }) {
  const isLine = line && mode !== "markers";
  return isLine && line.width === 0 ? fillcolor : isLine ? line.color : (marker ?? line).color;
}

function entry(trace) {
  const isDot = trace.mode === "markers" && !trace.marker?.symbol?.startsWith("line");
  const isArea = trace.type === "bar" || (trace.mode !== "markers" && trace.line?.width === 0);
  const swatch = make("i", isDot ? "marker" : isArea ? "area" : (trace.line?.dash ?? ""));
  swatch.style.setProperty("--colour", colourOf(trace));
  const button = make("button", "entry");
  button.append(swatch, make("span", "legendtext", unescaped(trace.name)));
  return button;
}

function toggle(chart, trace) {
  const button = entry(trace);
  button.ariaPressed = !chart.hidden.has(trace.name);
  button.onclick = () => {
    if (!chart.hidden.delete(trace.name)) chart.hidden.add(trace.name);
    plot(chart);
  };
  return button;
}

function zoomButtons(chart) {
  const group = make("span", "zoom");
  for (const [sign, label, zoom] of ZOOMS) {
    const span = zoomed(chart.figure, chart.span, zoom);
    const button = group.appendChild(make("button", "", sign));
    Object.assign(button, { ariaLabel: label, title: label, disabled: `${span}` === `${chart.span}` });
    button.onclick = () => plot(Object.assign(chart, { span }));
  }
  return group;
}

// Labels. Those of a grid differ only at their ends, so a long one is wrapped and never cut.

const ENTITIES = { "&lt;": "<", "&gt;": ">", "&#36;": "$", "&amp;": "&" };

// The reverse of `text` in charts/parts.py.
function unescaped(label) {
  return label.replace(/&(lt|gt|#36|amp);/g, (entity) => ENTITIES[entity]);
}

function lettersIn(pixels) {
  return Math.max(12, Math.floor(pixels / LETTER));
}

// It breaks after a space or a sign where it can, and never inside an entity.
function wrapped(label, letters) {
  const words = label.match(new RegExp(`(&#?\\w+;|[^ ,_./[(]){1,${letters}}[ ,_./[(]*|.`, "gs")) ?? [];
  const lines = [""];
  for (const word of words) {
    if (lines.at(-1) && (lines.at(-1) + word).trimEnd().length > letters) lines.push("");
    lines.push(lines.pop() + word);
  }
  return lines.map((line) => line.trimEnd()).join("<br>");
}

function fitLabels(body, shown) {
  const { layout } = shown;
  const { xaxis, yaxis } = layout;
  let { height } = layout;
  let room = body.clientWidth - 70;
  if (yaxis.type === "category") {
    const names = [...new Set(shown.data.flatMap(({ y }) => y))];
    const labels = names.map((name) => wrapped(name, lettersIn(0.4 * body.clientWidth)));
    const lines = labels.map((label) => label.split("<br>"));
    const deepest = Math.max(...lines.map(({ length }) => length));
    if (deepest > 1) {
      Object.assign(yaxis, { tickvals: names, ticktext: labels });
      height = Math.max(height, 60 + names.length * (deepest * LINE + 4));
    }
    room = body.clientWidth - 30 - LETTER * Math.max(...lines.flat().map(({ length }) => length));
  }
  body.style.height = height ? `${height}px` : "";
  if (xaxis.title) xaxis.title.text = wrapped(xaxis.title.text, lettersIn(room));
  if (yaxis.title) yaxis.title.text = wrapped(yaxis.title.text, lettersIn(body.clientHeight - 20));
  const wrap = (label) => wrapped(label, lettersIn(body.clientWidth / 2));
  shown.data = shown.data.map((trace) => {
    if (trace.mode === "markers" && trace.text) return { ...trace, text: trace.text.map(wrap) };
    const isCrowded = trace.textfont && room / trace.x.length < NARROW_CELL;
    return isCrowded ? { ...trace, textfont: { ...trace.textfont, size: SMALLEST_TEXT } } : trace;
  });
}

// Charts over time: the part of a figure that is in view, and the tooltip of one bar.
// A span is the first and the last millisecond in view, or null for all.

const MOST_MARKERS = 1000; // of one trace at a time; more are slow, and only a blot
const MOST_LARGE_MARKERS = 150;
const FEWEST_BARS = 5;
const ROOM_FOR_BUTTONS = { t: 26 };

// Each gives the new span, from the middle and the width of the old.
const ZOOMS = [
  ["All", "Show all dates", (middle) => [middle, Infinity]],
  ["\u2039", "Earlier", (middle, width) => [middle - width / 2, width]],
  ["\u203a", "Later", (middle, width) => [middle + width / 2, width]],
  ["\u2212", "Zoom out", (middle, width) => [middle, width * 3]],
  ["+ Zoom", "Zoom in", (middle, width) => [middle, width / 3]],
];

// Times have no zone, and are counted as if in UTC.
function millisecondsOf(time) {
  return Date.parse(time.length > 10 ? `${time.replace(" ", "T")}Z` : time);
}

function timeOf(milliseconds) {
  return new Date(milliseconds).toISOString().slice(0, -1);
}

function wholeSpan(figure) {
  const { x } = figure.data[0];
  return [x[0], x.at(-1)].map(millisecondsOf);
}

function zoomed(figure, span, zoom) {
  const [first, last] = wholeSpan(figure);
  const [from, to] = span ?? [first, last];
  const [middle, wanted] = zoom((from + to) / 2, to - from);
  const width = Math.max(wanted, (FEWEST_BARS * (last - first)) / figure.data[0].x.length);
  if (width >= last - first) return null;
  const start = Math.min(Math.max(middle - width / 2, first), last - width);
  return [start, start + width];
}

function countBefore(times, time) {
  let [low, high] = [0, times.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (times[middle] < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

// With only these points, Plotly fits the y axis to them. A line runs on to the next point outside.
function within(trace, span, overhang) {
  if (!span) return trace;
  const from = Math.max(countBefore(trace.x, timeOf(span[0])) - overhang, 0);
  const to = countBefore(trace.x, timeOf(span[1] + 1)) + overhang;
  return withPoints(trace, (values) => values.slice(from, to));
}

function withPoints(trace, pick) {
  const keys = ["x", "y", "customdata"].filter((key) => key in trace);
  return { ...trace, ...Object.fromEntries(keys.map((key) => [key, pick(trace[key])])) };
}

function markedRows(trace) {
  return trace.mode === "markers" ? [...trace.y.keys()].filter((row) => !isNaN(trace.y[row])) : [];
}

function withFewerMarkers(trace) {
  const rows = markedRows(trace);
  if (rows.length <= MOST_LARGE_MARKERS) return trace;
  const count = Math.min(rows.length, MOST_MARKERS);
  const kept = Array.from({ length: count }, (_, at) => rows[Math.floor((at * rows.length) / count)]);
  const marker = { ...trace.marker, size: Math.min(trace.marker.size, 5) };
  return { ...withPoints(trace, (values) => kept.map((row) => values[row])), marker };
}

// Plotly would give each line's nearest value, which is another bar's where the line has a hole.
// So one unseen trace holds all the values of each bar. The two ends of a band share a row.
function tooltipTrace(traces, format, letters) {
  const rows = new Map();
  for (const [at, trace] of traces.entries()) {
    const values = [...(rows.get(trace.name)?.values ?? []), `%{customdata[${at}]:${format}}`];
    rows.set(trace.name, { values, colour: colourOf(trace) });
  }
  const lines = [...rows].map(
    ([name, { values, colour }]) =>
      `<span style="color:${colour}">\u25a0</span> ` +
      `${wrapped(name, letters).replaceAll("%{", "%&#123;")}: <b>${values.join(" to ")}</b>`,
  );
  const { x } = traces[0];
  const customdata = x.map((_, bar) => traces.map(({ y }) => (isNaN(y[bar]) ? undefined : y[bar])));
  const known = customdata.map((values) => values.findLast((value) => value !== undefined));
  const anywhere = known.find((value) => value !== undefined);
  return {
    x,
    y: known.map((value) => value ?? anywhere),
    customdata,
    mode: "lines",
    line: { width: 0 },
    hovertemplate: `${lines.join("<br>")}<extra></extra>`,
    hovertemplatefallback: page.missing,
  };
}

function inView({ data, layout }, span, letters) {
  const isUnified = layout.hovermode === "x unified";
  const whole = data.map((trace) => within(trace, span, Number(isUnified || trace.mode === "lines")));
  let traces = whole.map(withFewerMarkers);
  const [drawn, all] = [traces, whole].map((each) => each.flatMap(markedRows).length);
  const counts = `${drawn.toLocaleString("en")} of ${all.toLocaleString("en")}`;
  const note = drawn < all ? `${counts} markers are drawn. Zoom in for the rest.` : "";
  if (isUnified && whole.length) {
    const tooltip = tooltipTrace(whole, layout.yaxis.hoverformat, letters);
    traces = [...traces.map((trace) => ({ ...trace, hoverinfo: "skip" })), tooltip];
  }
  const xaxis = { ...layout.xaxis, ...(span && { range: span.map(timeOf) }) };
  // The ticks of a log scale are chosen for the whole, and a part may have none of them.
  const yaxis = { ...layout.yaxis, fixedrange: true, ...(span && { dtick: undefined }) };
  const hoverdistance = isUnified ? -1 : 20;
  const meta = { ...layout.meta, note: `${layout.meta.note ?? ""} ${note}`.trim() };
  return { data: traces, layout: { ...layout, xaxis, yaxis, hoverdistance, meta, margin: ROOM_FOR_BUTTONS } };
}

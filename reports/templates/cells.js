// The values of a table as text: for the page, and for a CSV file.

const TIME_LENGTHS = { D: 10, m: 16, s: 19, ms: 23 };

// The styles of core/notation.py that long tables use.

function numberFormat(digits) {
  const options = { ...digits, signDisplay: "negative", roundingMode: "halfEven" };
  const { format } = new Intl.NumberFormat("en-US", options);
  return (value) => (Math.abs(value) < 1e12 ? format(value) : value.toExponential(2));
}

const whole = numberFormat({ maximumFractionDigits: 0 });
const ratio = numberFormat({ minimumFractionDigits: 2, maximumFractionDigits: 2 });
const small = numberFormat({ maximumSignificantDigits: 4 });
const amount = (value) => (Math.abs(value) >= 10 ? ratio(value) : small(value));
const quantity = (value) => (Number.isInteger(value) ? whole(value) : amount(value));
const STYLES = { whole, ratio, amount, quantity, finePercent: (value) => `${ratio(100 * value)}%` };

// Among intraday bars, midnight keeps its time of day.
function timeText(column, time) {
  const length = Math.max(TIME_LENGTHS[column.unit], TIME_LENGTHS[page.timeUnit]);
  return new Date(time).toISOString().replace("T", " ").slice(0, length);
}

function textOf(column, row) {
  const key = column.keys[row];
  if (Number.isNaN(key)) return page.missing;
  if (column.labels) return column.words ? column.labels[key].replaceAll("_", " ") : column.labels[key];
  if (column.unit) return timeText(column, key);
  return column.texts ? column.texts[row] : STYLES[column.style](key);
}

// As export.py does it: full precision, and no text that a spreadsheet would run.

function csvText(text) {
  const runs = page.formulaStarts.includes(text.trimStart()[0]);
  return `"${runs ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

function csvCells(column, row) {
  const key = column.keys[row];
  const value = column.labels ? csvText(column.labels[key] ?? "") : key;
  const cell = Number.isNaN(key) ? "" : column.unit ? timeText(column, key) : value;
  return column.reasons ? [cell, csvText(column.reasons[row])] : [cell];
}

function downloadCsv(name, columns, rows) {
  const heads = columns.flatMap((each) => (each.reasons ? [each.name, "reason"] : [each.name]));
  const lines = [heads, ...rows.map((row) => columns.flatMap((each) => csvCells(each, row)))];
  const file = new Blob(["\ufeff", lines.join("\n"), "\n"], { type: "text/csv" });
  element("a", { href: URL.createObjectURL(file), download: `${name}.csv` }).click();
}

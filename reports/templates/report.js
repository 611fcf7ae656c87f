// Draws the panels that Python prepared, and follows the selectors. Nothing is calculated here.

const chosen = { symbol: 0, forecaster: 0, step: 0, ranking: 0, backtest: 0 };
const panels = [...document.querySelectorAll("[data-panel]")];
const shownIn = new Map();

// Panels.

function contentOf(panel) {
  const { by, first, contents } = page.panels[panel.dataset.panel];
  return contents[by.map((selector, at) => Math.max(chosen[selector], first[at])).join()];
}

function drawListing(body, html) {
  body.innerHTML = html; // escaped by the template that wrote it
  defineTerms(body);
}

async function draw(panel) {
  shownIn.set(panel, contentOf(panel).$); // first, so that a panel that fails is not tried forever
  const content = unpack(contentOf(panel));
  const body = panel.querySelector(".body");
  if (typeof content === "string") drawListing(body, content);
  else await drawFigure(body, content);
}

function isStale(panel) {
  return !panel.hidden && shownIn.get(panel) !== contentOf(panel).$;
}

function distanceFromView(panel) {
  const { top, bottom } = panel.getBoundingClientRect();
  return Math.max(0, top - innerHeight, -bottom);
}

function nearestStale() {
  return panels.filter(isStale).sort((a, b) => distanceFromView(a) - distanceFromView(b))[0];
}

// One panel at a time, so that the first screen shows, and clicks are answered, in between.
async function refresh() {
  for (const panel of panels) panel.hidden = !contentOf(panel);
  if (document.body.ariaBusy === "true") return;
  document.body.ariaBusy = "true";
  for (let panel; (panel = nearestStale()); ) {
    await draw(panel).catch(console.error);
    await new Promise((resume) => setTimeout(resume));
  }
  document.body.ariaBusy = "false";
}

function choose(selector, option) {
  chosen[selector] = Number(option);
  for (const select of document.getElementsByName(selector)) select.selectedIndex = chosen[selector];
  refresh();
}

function defineTerms(root) {
  for (const term of root.querySelectorAll("[data-term]")) {
    const definition = page.definitions[term.dataset.term];
    if (definition) term.title = definition;
  }
}

// Sorting. Undefined figures go last in both directions.

const alphabet = new Intl.Collator(undefined, { numeric: true });

function sortBy(header) {
  const isText = header.classList.contains("text");
  const ascending = header.ariaSort ? header.ariaSort === "descending" : isText;
  for (const other of header.parentElement.cells) other.ariaSort = null;
  header.ariaSort = ascending ? "ascending" : "descending";

  const textOf = (row) => row.cells[header.cellIndex].textContent.trim();
  const numberOf = (row) => parseFloat(textOf(row).replace(/[,<]/g, ""));
  const isMissing = (row) => textOf(row) === page.missing;
  const compare = isText
    ? (a, b) => alphabet.compare(textOf(a), textOf(b))
    : (a, b) => numberOf(a) - numberOf(b);

  const [body] = header.closest("table").tBodies;
  const rows = [...body.rows];
  rows.sort((a, b) => isMissing(a) - isMissing(b) || (ascending ? compare(a, b) : compare(b, a)));
  body.append(...rows);
}

// Wiring.

document.addEventListener("change", ({ target }) => choose(target.name, target.selectedIndex));

document.addEventListener("click", ({ target }) => {
  const header = target.closest("th[data-term]");
  const link = target.closest("[data-choose]");
  if (header) sortBy(header);
  if (link) choose(...link.dataset.choose.split(" "));
});

// A chart's room changes with the window, and with its neighbours.
const rooms = new ResizeObserver((entries) => {
  for (const { target: chart } of entries) {
    const { width, height } = sizeOf(chart);
    const fits = chart.layout?.width === width && chart.layout?.height === height;
    if (chart.layout && width && !fits) shownIn.delete(chart.parentElement);
  }
  refresh();
});
for (const chart of document.querySelectorAll(".chart")) rooms.observe(chart);

defineTerms(document);
refresh();

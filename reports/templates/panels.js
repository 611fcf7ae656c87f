// Draws each panel that is on show, for the chosen options.

const chosen = { symbol: 0, forecaster: 0, step: 0, ranking: 0, backtest: 0 };
const panels = [...document.querySelectorAll("[data-panel]")];
const drawnAs = new Map();

// The option that a panel shows of each of its selectors: the first, if it cannot draw "all".
function choiceOf(panel) {
  const { by, pools = [] } = page.panels[panel.dataset.panel];
  const least = (selector) => (pools.includes(selector) ? 0 : page.firstOptions[selector]);
  return by.map((selector) => [selector, Math.max(chosen[selector], least(selector))]);
}

function contentOf(panel) {
  const options = choiceOf(panel).map(([, option]) => option);
  return page.panels[panel.dataset.panel].contents[options.join()];
}

function isChart(panel) {
  return panel.querySelector(".chart") !== null;
}

function isStale(panel) {
  const isOnShow = !panel.hidden && !panel.closest("details:not([open])");
  return isOnShow && drawnAs.get(panel) !== contentOf(panel).$;
}

async function draw(panel) {
  drawnAs.set(panel, contentOf(panel).$); // first, so that a panel that fails is not tried forever
  const content = unpack(contentOf(panel));
  const body = panel.querySelector(".body");
  if (isChart(panel)) await drawFigure(body, content);
  else drawListing(panel, content);
}

function distanceFromView(panel) {
  const { top, bottom } = panel.getBoundingClientRect();
  return Math.max(0, top - innerHeight, -bottom);
}

function nearestStale() {
  return panels.filter(isStale).sort((a, b) => distanceFromView(a) - distanceFromView(b))[0];
}

// Listings come at once, as they set the page's height. Charts come one at a time, so that the
// first screen shows, and clicks are answered, in between.
async function refresh() {
  for (const panel of panels) panel.hidden = !contentOf(panel);
  for (const panel of panels) if (isStale(panel) && !isChart(panel)) draw(panel).catch(console.error);
  if (document.body.ariaBusy === "true") return;
  document.body.ariaBusy = "true";
  const pause = () => new Promise((resume) => setTimeout(resume));
  await pause();
  for (let panel; (panel = nearestStale()); await pause()) await draw(panel).catch(console.error);
  document.body.ariaBusy = "false";
}

// A chart's room changes with the window, and with its neighbours.
const rooms = new ResizeObserver((entries) => {
  for (const { target: chart } of entries) {
    const { width, height } = sizeOf(chart);
    const fits = chart.layout?.width === width && chart.layout?.height === height;
    if (chart.layout && width && !fits) drawnAs.delete(chart.parentElement);
  }
  refresh();
});
for (const chart of document.querySelectorAll(".chart")) rooms.observe(chart);

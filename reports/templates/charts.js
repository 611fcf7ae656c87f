// Draws the figures that Python prepared. report.js calls drawFigure, and again after a resize.

const PLOT_CONFIG = {
  displaylogo: false,
  showTips: false,
  modeBarButtons: [["zoom2d", "pan2d", "resetScale2d"]],
  displayModeBar: matchMedia("(hover: hover)").matches ? "hover" : false,
};

function sizeOf(body) {
  return { width: body.clientWidth, height: body.clientHeight };
}

async function drawFigure(body, figure) {
  body.style.height = figure.layout.height ? `${figure.layout.height}px` : "";
  const leastWidth = figure.layout.meta?.leastWidth ?? 0;
  body.style.minWidth = `${leastWidth}px`;
  body.parentElement.style.setProperty("--least-width", `${leastWidth + 34}px`);
  const layout = { ...figure.layout, ...sizeOf(body), template: page.theme };
  // On a touch screen, dragging a chart must scroll the page.
  if (!PLOT_CONFIG.displayModeBar) layout.dragmode = false;
  await Plotly.react(body, figure.data, layout, PLOT_CONFIG);
}

// The report's state, which lives in its address: #section?selector=option&open=section&sort...

const MODELS = ["forecaster", "ranking", "backtest"];
const tableViews = new Map();
const explanation = document.getElementById("explanation");
const viewer = document.getElementById("tearsheet");
const folds = [...document.querySelectorAll("details.more")];
let address = parse(location.hash);

function parse(hash) {
  const [, section, query] = hash.match(/^#?([^?]*)\??(.*)$/);
  return { section, state: new URLSearchParams(query) };
}

// An empty value goes back to the default. Back undoes a step, but not a mere sort or unfolding.
function go(section, changes, { isStep = true } = {}) {
  const state = new URLSearchParams(address.state);
  for (const [key, value] of changes) value ? state.set(key, value) : state.delete(key);
  const hash = `#${section}${String(state) && `?${state}`}`;
  if (hash !== location.hash) history[isStep ? "pushState" : "replaceState"](null, "", hash);
  follow();
}

function follow() {
  address = parse(location.hash);
  for (const selector of Object.keys(chosen)) {
    chosen[selector] = Math.max(0, page.options[selector].indexOf(address.state.get(selector)));
    for (const select of document.getElementsByName(selector)) select.selectedIndex = chosen[selector];
  }
  const opened = address.state.get("open")?.split(" ") ?? [];
  for (const fold of folds) fold.open = opened.includes(fold.dataset.section);
  refresh();
  for (const panel of panels) if (!panel.hidden) update(panel);
  for (const fold of folds) listContents(fold);
  showTearsheet(address.state.get("tearsheet"));
}

// The focus goes along, or the next Tab would jump back to the link.
function scrollToSection() {
  const target = document.getElementById(address.section);
  if (!target) return;
  if (target.matches("details")) target.open = true;
  target.tabIndex = -1;
  target.focus({ preventScroll: true });
  target.scrollIntoView();
}

function sortTable(name, sort) {
  go(address.section, [[`sort.${name}`, sort]], { isStep: false });
}

// Panels.

function drawListing(panel, content) {
  tableViews.delete(panel);
  if (content.table) tableViews.set(panel, new TableView(panel, content.table));
  else {
    panel.querySelector(".body").innerHTML = content; // escaped by the template that wrote it
    defineTerms(panel);
  }
  update(panel);
}

// Sorts and filters its table, and names the choice that it shows.
function update(panel) {
  const view = tableViews.get(panel);
  const symbol = page.firstOptions.symbol && chosen.symbol ? page.options.symbol[chosen.symbol] : null;
  view?.show(address.state.get(`sort.${view.name}`) ?? "", symbol);

  const choice = new Map(choiceOf(panel));
  if (view?.table.reachBySymbol) choice.set("symbol", chosen.symbol);
  // Under a selector that names one symbol, the whole account must not pass for that symbol's.
  const isBySymbol = panel.closest("section").querySelector("select[name=symbol]");
  if (symbol !== null && isBySymbol && choice.size && !choice.has("symbol")) choice.set("symbol", 0);
  // A model is named even if it is the only one: buy-and-hold's return must not pass for another's.
  const isNamed = (selector) => MODELS.includes(selector) || page.options[selector].length > 1;
  const names = [...MODELS, "symbol", "step"]
    .filter((selector) => choice.has(selector) && isNamed(selector))
    .map((selector) => element("span", { className: `of-${selector}` }, nameOf(selector, choice)));
  panel.querySelector(".showing")?.replaceChildren(...names);
}

function nameOf(selector, choice) {
  const option = choice.get(selector);
  const onlyStep = selector === "step" && page.onlySteps[choice.get("forecaster")];
  if (onlyStep) return `step ${onlyStep}`;
  if (option < page.firstOptions[selector]) return `all ${selector}s`;
  return `${selector === "step" ? "step " : ""}${page.options[selector][option]}`;
}

function listContents(fold) {
  const titles = [...fold.querySelectorAll(".panel:not([hidden]) h3")].map((each) => each.textContent);
  fold.querySelector("summary .caption").textContent = titles.join(" \u00b7 ");
  fold.hidden = !titles.length;
}

// Definitions and reasons show on hover as titles, and here on a tap or on focus.

function defineTerms(root) {
  for (const term of root.querySelectorAll("[data-term]:not(th)")) {
    const title = page.definitions[term.dataset.term];
    if (title) term.replaceChildren(button("term", term.textContent, null, { title }));
  }
}

function explain(target) {
  const source = target?.closest?.(".term, button.verdict, th[title]");
  explanation.hidden = !source?.title;
  if (explanation.hidden) return;
  explanation.textContent = source.title;
  const { left, top, bottom, width } = source.getBoundingClientRect();
  const { offsetWidth, offsetHeight } = explanation;
  const room = document.documentElement.clientWidth - offsetWidth - 8;
  const x = Math.max(8, Math.min(room, left + (width - offsetWidth) / 2));
  const y = top > offsetHeight + 12 ? top - offsetHeight - 6 : bottom + 6;
  explanation.style.translate = `${scrollX + x}px ${scrollY + y}px`;
}

// The page holds its own copy of a tearsheet, which so survives being mailed alone.

function showTearsheet(name) {
  const sheet = Object.hasOwn(page.tearsheets, name) ? name : "";
  if (sheet === viewer.dataset.sheet) return;
  viewer.dataset.sheet = sheet;
  viewer.replaceChildren();
  if (!sheet) return viewer.close();
  const copy = new DOMParser().parseFromString(unpack(page.tearsheets[sheet]), "text/html");
  const plotly = copy.querySelector("script[src]");
  plotly?.replaceWith(element("script", {}, document.getElementById("plotly").textContent));
  const frame = element("iframe", { title: copy.title, srcdoc: `<!doctype html>${copy.documentElement.outerHTML}` });
  frame.onload = () => {
    frame.contentWindow.onkeydown = (event) => event.key === "Escape" && closeTearsheet(event);
    frame.contentDocument.querySelector("a[href$='report.html']").onclick = closeTearsheet;
    frame.focus();
  };
  viewer.append(frame);
  viewer.showModal();
}

function closeTearsheet(event) {
  event.preventDefault();
  go(address.section, [["tearsheet", ""]]);
}

// Wiring.

document.addEventListener("change", ({ target }) => {
  const option = target.selectedIndex ? page.options[target.name][target.selectedIndex] : "";
  go(target.closest("section").id, [[target.name, option]]);
});

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  const fold = event.target.closest("details.more > summary")?.parentElement;
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    const { section, state } = parse(link.getAttribute("href"));
    go(section || address.section, state);
    if (section) scrollToSection();
  } else if (fold) {
    event.preventDefault();
    const opened = folds.filter((each) => each.open !== (each === fold));
    go(address.section, [["open", opened.map((each) => each.dataset.section).join(" ")]], { isStep: false });
  }
  // A sort has drawn its heading anew. With a mouse, hovering has told what it means.
  const panel = event.composedPath().find((each) => each.dataset?.panel);
  if (!event.target.closest("th[data-term]")) explain(event.target);
  else explain(event.pointerType === "mouse" ? null : panel.querySelector("th[aria-sort]"));
});

document.addEventListener("focusin", ({ target }) => target.matches(":focus-visible") && explain(target));
document.addEventListener("keydown", ({ key }) => key === "Escape" && explain(null));
viewer.addEventListener("cancel", closeTearsheet);
addEventListener("popstate", follow);
addEventListener("resize", () => tableViews.forEach((view) => view.fit()));
// The browser opens a fold by itself when a search of the page finds something in it.
for (const fold of folds) fold.addEventListener("toggle", refresh);

defineTerms(document);
follow();
if (performance.getEntriesByType("navigation")[0]?.type === "navigate") scrollToSection();

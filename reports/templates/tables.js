// Shows, sorts and folds the tables of page/listings.py. It sorts values, never their text.

const FIRST_ROWS = 10;
const MORE_ROWS = 50;
const WINS = ["edge", "better", "unproven"];
const WRAP_BEFORE_DROPPING = 3; // labels wrap before columns this needed, or more, are left out
const PHONE_SPARES = 2; // a card has room for the columns this needed, or more
const phone = matchMedia("(max-width: 640px)");

function element(tag, properties = {}, ...children) {
  const { dataset, ...own } = properties;
  const made = Object.assign(document.createElement(tag), own);
  Object.assign(made.dataset, dataset);
  made.append(...children.filter(Boolean));
  return made;
}

function button(className, text, onclick, more) {
  return element("button", { type: "button", className, onclick, ...more }, text);
}

class TableView {
  constructor(panel, table) {
    Object.assign(this, { table, name: panel.dataset.panel, body: panel.querySelector(".body") });
    this.showsAllColumns = false;
  }

  // `sort` is a column's name, with a minus for descending. `symbol` is null for all.
  show(sort, symbol) {
    const { columns, reachBySymbol, descendingBy } = this.table;
    symbol = reachBySymbol ? symbol : null;
    if (sort === this.sort && symbol === this.symbol) return;
    const asked = columns.find((each) => each.name === sort.replace(/^-/, ""));
    Object.assign(this, { sort, symbol, shown: FIRST_ROWS, opened: new Map(), isSorted: !!asked });
    this.by = asked ?? columns.find((each) => each.name === descendingBy);
    this.sign = asked && !sort.startsWith("-") ? 1 : -1;
    this.select();
    this.render();
  }

  // The rows in order, as far as the page holds that order. Undefined figures go last both ways.
  select() {
    const { columns, grids, pinned } = this.table;
    let rows = [...columns[0].keys.keys()];
    let reach = this.table.reach;
    if (this.symbol !== null) {
      const { keys, labels } = columns.find((each) => each.name === "symbol");
      rows = rows.filter((row) => labels[keys[row]] === this.symbol);
      reach = new Map(this.table.reachBySymbol).get(this.symbol) ?? [rows.length, rows.length];
    }
    if (this.isSorted) {
      const { keys } = this.by;
      const isMissing = (row) => Number.isNaN(keys[row]);
      rows.sort((a, b) => isMissing(a) - isMissing(b) || this.sign * (keys[a] - keys[b]) || a - b);
    }
    [this.count, this.depth] = reach;
    const folds = new Map();
    rows.forEach((row, place) => {
      const grid = grids[row] ?? row;
      const leadsGrid = grids.length && !this.isSorted && !folds.has(grid);
      if (this.depth && place >= this.depth && !leadsGrid && !pinned.includes(row)) return;
      if (!folds.has(grid)) folds.set(grid, []);
      folds.get(grid).push(row);
    });
    Object.assign(this, { rows, folds: [...folds.values()] });
  }

  render() {
    const focused = this.body.contains(document.activeElement) && document.activeElement.dataset.key;
    const left = this.scroll?.scrollLeft ?? 0;
    const head = element("thead", {}, this.groupRow(), this.headRow());
    const table = element("table", {}, head, element("tbody", {}, ...this.bodyRows()));
    this.scroll = element("div", { className: "scroll" }, table);
    this.widen = button("link", "", () => this.change(() => (this.showsAllColumns = !this.showsAllColumns)), {
      dataset: { key: "columns" },
    });
    this.body.replaceChildren(this.scroll, this.footer());
    this.fit();
    this.scroll.scrollLeft = left;
    // A button that has done its job may be gone. The focus must then stay with the table.
    if (!focused) return;
    const target = this.body.querySelector(`[data-key="${focused}"]`) ?? Object.assign(this.scroll, { tabIndex: -1 });
    target.focus({ preventScroll: true });
  }

  change(how) {
    how();
    this.render();
  }

  // Leaves out the least needed columns until the rest are all in view.
  fit() {
    const { columns } = this.table;
    const table = this.scroll.firstChild;
    const most = Math.max(...columns.map((each) => each.spare ?? 0));
    let level = phone.matches && !this.showsAllColumns ? Math.min(most, PHONE_SPARES) : most;
    const isShown = (column) => (column.spare ?? 0) <= level || column === this.by;
    const overflows = () => {
      for (const { cells } of table.querySelectorAll("tr.cells")) {
        columns.forEach((column, at) => (cells[at].hidden = !isShown(column)));
      }
      for (const cell of table.querySelectorAll(".groups td")) {
        cell.colSpan = cell.columns.filter(isShown).length;
        cell.hidden = !cell.columns.some(isShown);
      }
      return this.scroll.scrollWidth > this.scroll.clientWidth;
    };
    table.classList.remove("wraps");
    while (most && overflows() && level && !this.showsAllColumns) {
      if (level > WRAP_BEFORE_DROPPING || table.classList.contains("wraps")) level -= 1;
      else table.classList.add("wraps");
    }
    const left = columns.filter((each) => !isShown(each)).length;
    this.widen.hidden = !left && !this.showsAllColumns;
    this.widen.textContent = left ? `Show ${left} more column${left > 1 ? "s" : ""}` : "Show fewer columns";
  }

  // The place of its heading among the table's groups, or -1.
  groupOf(column) {
    return Object.values(this.table.groups).findIndex((names) => names.includes(column.name));
  }

  groupRow() {
    const titles = Object.keys(this.table.groups);
    const cells = [];
    for (const column of this.table.columns) {
      const title = titles[this.groupOf(column)] ?? "";
      if (cells.at(-1)?.textContent !== title) {
        cells.push(element("td", { columns: [] }, title && element("div", {}, title)));
      }
      cells.at(-1).columns.push(column);
    }
    return titles.length && element("tr", { className: "groups" }, ...cells);
  }

  headRow() {
    const cells = this.table.columns.map((column) => {
      const title = column.unit && page.timeZone ? `${column.title}, ${page.timeZone}` : column.title;
      const lowIsFirst = column.labels || /_vs_(naive|base)$|^p_value$/.test(column.name);
      const descends = column === this.by ? this.sign > 0 : !lowIsFirst;
      const sort = () => sortTable(this.name, `${descends ? "-" : ""}${column.name}`);
      const ariaSort = column === this.by ? (this.sign > 0 ? "ascending" : "descending") : null;
      const own = { scope: "col", className: classOf(column), ariaSort, dataset: { term: column.name } };
      if (page.definitions[column.name]) own.title = page.definitions[column.name];
      return element("th", own, button("", title, sort, { dataset: { key: `sort-${column.name}` } }));
    });
    return element("tr", { className: "cells" }, ...cells);
  }

  bodyRows() {
    const isPinned = (fold) => fold.some((row) => this.table.pinned.includes(row));
    const rows = [];
    let skipped = 0;
    this.folds.forEach((fold, place) => {
      if (place >= this.shown && !isPinned(fold)) {
        skipped += 1;
        return;
      }
      if (skipped) rows.push(this.wideRow("gap", `\u22ef ${whole(skipped)} more`, this.showMore));
      skipped = 0;
      const count = this.opened.get(fold) ?? 1;
      rows.push(this.row(fold[0], "", fold.length > 1 && this.foldButton(fold, place)));
      rows.push(...fold.slice(1, count).map((row) => this.row(row, "variant")));
      if (count > 1 && count < fold.length) {
        const more = () => this.change(() => this.opened.set(fold, count * 4));
        rows.push(this.wideRow("variant", `Show more of these ${whole(fold.length)}`, more));
      }
    });
    return rows;
  }

  showMore = () => this.change(() => (this.shown = Math.max(MORE_ROWS, 4 * this.shown)));

  wideRow(className, text, onclick) {
    const cell = element("td", { colSpan: this.table.columns.length, className: "text" });
    cell.append(button("link", text, onclick, { dataset: { key: className } }));
    return element("tr", { className }, cell);
  }

  row(row, className, fold) {
    const cells = this.table.columns.map((column) => {
      const [text, link, reason] = [textOf(column, row), column.links?.[row], column.reasons?.[row]];
      const isMissing = Number.isNaN(column.keys[row]);
      let content = text;
      if (link && !isMissing) content = element("a", { href: link }, text);
      if (column.reasons && !isMissing) {
        content = button(`verdict ${column.labels[column.keys[row]]}`, text, null, { title: reason });
      }
      const classes = `${classOf(column)}${isMissing ? " missing" : ""}`;
      const dataset = { name: column.name, title: column.title, group: this.groupOf(column) };
      return element("td", { className: classes, dataset }, content);
    });
    if (fold) cells.findLast((cell) => cell.matches(".label:not(.missing)")).append(" ", fold);
    return element("tr", { className: `cells ${className}` }, ...cells);
  }

  // It tells of any win that is folded away behind a row without one.
  foldButton(fold, place) {
    const [first, ...others] = fold;
    const isOpen = this.opened.has(fold);
    const wins = this.table.columns.filter((each) => each.reasons).flatMap(({ keys, labels }) => {
      const count = (win) => others.filter((row) => labels[keys[row]] === win).length;
      const hidden = WINS.filter((win) => win !== labels[keys[first]] && count(win));
      return hidden.map((win) => `, ${whole(count(win))} ${win}`);
    });
    const toggle = () => (isOpen ? this.opened.delete(fold) : this.opened.set(fold, MORE_ROWS));
    return button("fold", `+${whole(others.length)}${wins.join("")}`, () => this.change(toggle), {
      title: `${whole(others.length)} more of this grid`,
      ariaExpanded: isOpen,
      dataset: { key: `fold-${place}` },
    });
  }

  footer() {
    const { count, depth, folds, shown, table } = this;
    const download = () => downloadCsv(this.name, table.columns, this.rows);
    const isLong = count > FIRST_ROWS;
    return element(
      "p",
      { className: "footnote actions" },
      this.note() && element("span", {}, this.note()),
      shown < folds.length && button("link", "Show more rows", this.showMore, { dataset: { key: "more" } }),
      this.widen,
      isLong && depth === count && !table.grids.length && button("link download", "CSV", download),
    );
  }

  note() {
    const { count, depth, folds, shown, symbol } = this;
    const rows = `${whole(count)} rows${symbol === null ? "" : ` of ${symbol}`}`;
    const hasPnl = this.table.columns.some(({ name }) => name === "pnl");
    const held = depth
      ? `the first ${whole(depth)} of each order, so the top of any sort is exact`
      : `only ${whole(folds.length)}${hasPnl ? ", which include the best and the worst P&L" : ""}`;
    if (depth < count) return `${rows} are too many for this page. It holds ${held}. The run folder has them all.`;
    if (folds.length < count) return `${rows}, with each grid folded into its first.`;
    if (!count) return `${rows}.`;
    return shown < count ? `The first ${shown} of ${rows}.` : "";
  }
}

function classOf(column) {
  return [column.labels && "text", column.role].filter(Boolean).join(" ");
}

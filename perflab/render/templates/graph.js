const $ = (id) => document.getElementById(id);
const WIDTH = DATA.width, HEIGHT = 34, STEP = 24, PAD = 12, TITLE = 24;
const MEASURES = { change: "change", time_s: "time", error: "error", precision: "precision" };
const COLOURS = { removed: "213,94,0", added: "0,158,115", float32: "128,128,128", float16: "86,180,233", int4: "204,121,167" };
const HEAT = "235,90,30";
let panes = [], measure = "", hits = [], hit = -1;

function make(parent, tag, attributes = {}, text = "") {
  const isDrawn = tag === "svg" || parent instanceof SVGElement;
  const made = isDrawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return parent.appendChild(made);
}

const clip = (text, most) => (text.length > most ? `…${text.slice(1 - most)}` : text);
const colourOf = (word) => COLOURS[word.split(" ")[0]] || "0,114,178";
const seconds = (s) => (s >= 1 ? `${+s.toPrecision(2)} s` : s >= 1e-3 ? `${+(s * 1e3).toPrecision(2)} ms` : `${+(s * 1e6).toPrecision(2)} µs`);
const error = (e) => (e >= 1e30 ? "∞" : e && e < 0.001 ? e.toExponential(1) : String(+e.toPrecision(2)));

// A member is a row's place, or the complement of a group's.
class Pane {
  constructor(side) {
    Object.assign(this, side, { open: new Set([0, ...side.open]), parents: new Map(), scale: 1, chosen: null });
    const rowsIn = (member) => (member >= 0 ? [member] : (this.groups[~member].rows ??= this.groups[~member].members.flatMap(rowsIn)));
    this.rowsIn = rowsIn;
    this.groups.forEach((group, place) => group.members.forEach((member) => this.parents.set(member, place)));
    const box = make($("panes"), "div", { class: "pane" });
    if (side.title) make(box, "b", { title: side.title }, side.title);
    this.view = make(box, "div", { class: "scroll", tabindex: 0 });
    this.view.onpointerdown = () => (this.dragged = 0);
    this.view.onpointermove = (event) => {
      if (event.buttons !== 1) return;
      this.dragged += Math.abs(event.movementX) + Math.abs(event.movementY);
      this.view.scrollBy(-event.movementX, -event.movementY);
    };
    this.view.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      this.zoom(this.scale * Math.exp(-event.deltaY / 400), event.clientX, event.clientY);
    }, { passive: false });
  }

  // The layout is for folded members. An unfolded one makes its rank taller and its column wider.
  measure(member) {
    if (member >= 0 || !this.open.has(~member)) return { width: WIDTH, height: HEIGHT };
    const group = this.groups[~member], sizes = group.members.map((each) => this.measure(each));
    const heights = [], wider = new Map();
    group.points.forEach(([rank, x], place) => {
      heights[rank] = Math.max(heights[rank] || 0, sizes[place].height);
      wider.set(x, Math.max(wider.get(x) || 0, sizes[place].width - WIDTH));
    });
    const tops = [TITLE];
    for (let rank = 0; rank < heights.length; rank++) tops.push(tops[rank] + (heights[rank] || 0) + STEP);
    const stretch = (x) => [...wider].reduce((sum, [at, more]) => sum + (at < x ? more : at === x ? more / 2 : 0), x);
    const lanes = group.links.flatMap((link) => link[2].map((point) => stretch(point[1])));
    const left = Math.min(...lanes, ...group.points.map(([, x], place) => stretch(x) - sizes[place].width / 2));
    const right = Math.max(...lanes, ...group.points.map(([, x], place) => stretch(x) + sizes[place].width / 2));
    return { width: right - left + 2 * PAD, height: tops.at(-1) - STEP + PAD, sizes, tops, across: (x) => stretch(x) - left + PAD };
  }

  draw() {
    const { scrollLeft, scrollTop } = this.view;
    this.size = this.measure(~0);
    this.view.replaceChildren();
    this.svg = make(this.view, "svg", { viewBox: `0 0 ${this.size.width} ${this.size.height}` });
    const marker = make(this.svg, "marker", { id: "tip", viewBox: "0 0 6 6", refX: 6, refY: 3, markerWidth: 6, markerHeight: 6, orient: "auto-start-reverse" });
    make(marker, "path", { d: "M0 0L6 3L0 6" });
    const numbers = (this.rows[measure] || []).filter((each) => typeof each === "number");
    this.most = numbers.reduce((a, b) => (measure === "time_s" ? a + b : Math.min(1, Math.max(a, b))), 0);
    this.hits = new Set(hits.filter(([pane]) => pane === this).map(([, row]) => row));
    this.drawn = new Map();
    this.inside(this.svg, 0, this.size);
    this.resize();
    this.view.scrollTo(scrollLeft, scrollTop);
  }

  inside(parent, place, { sizes, tops, across }) {
    const group = this.groups[place];
    for (const [from, to, between] of group.links) {
      const descends = group.points[from][0] < group.points[to][0];
      const [upper, lower] = descends ? [from, to] : [to, from], [rank, x] = group.points[upper];
      const corners = [[across(x), tops[rank] + sizes[upper].height], [across(x), tops[rank + 1] - STEP]];
      for (const [rank, x] of between) corners.push([across(x), tops[rank]], [across(x), tops[rank + 1] - STEP]);
      corners.push([across(group.points[lower][1]), tops[group.points[lower][0]]]);
      const steps = corners.map(([x, y], n) => {
        const [lastX, lastY] = corners[n - 1] || [], middle = (y + lastY) / 2;
        return n ? `C${lastX} ${middle} ${x} ${middle} ${x} ${y}` : `M${x} ${y}`;
      });
      make(parent, "path", { d: steps.join(""), [descends ? "marker-end" : "marker-start"]: "url(#tip)" });
    }
    const within = new Set(this.rowsIn(~place));
    group.members.forEach((member, n) => {
      const [rank, x] = group.points[n];
      // What comes from outside the module ends at its frame. A stub shows who reads it.
      if (this.rowsIn(member).some((row) => this.rows.sources[row].some((source) => !within.has(source))))
        make(parent, "path", { d: `M${across(x) - sizes[n].width / 2 + 10} ${tops[rank] - 14}v14`, "stroke-dasharray": 2, "marker-end": "url(#tip)" });
      this.member(make(parent, "g", { transform: `translate(${across(x) - sizes[n].width / 2} ${tops[rank]})` }), member, sizes[n]);
    });
  }

  member(box, member, size) {
    const isOpen = Boolean(size.sizes), rows = this.rowsIn(member), [words, fill] = this.figure(member);
    const marks = [isOpen ? "open" : member < 0 ? "group" : "node", member === this.chosen ? "chosen" : ""];
    box.setAttribute("class", [...marks, !isOpen && rows.some((row) => this.hits.has(row)) ? "hit" : ""].join(" ").trim());
    this.drawn.set(member, box);
    const rect = make(box, "rect", { width: size.width, height: size.height, rx: 5, ...(isOpen ? {} : { fill }) });
    make(rect, "title", {}, member < 0 ? this.groups[~member].label : this.rows.node[member]);
    rect.onclick = () => this.dragged > 4 || (member < 0 ? this.toggle(~member) : this.choose(member));
    const op = this.rows.op[member], isEnd = op === "input" || op === "output";
    const label = member < 0 ? this.groups[~member].label : isEnd ? this.rows.node[member] : op;
    const below = words || (member < 0 ? `${rows.length} nodes` : isEnd ? op : this.rows.node[member]);
    make(box, "text", { x: size.width / 2, y: isOpen ? 16 : 14 }, `${member >= 0 ? "" : isOpen ? "▾ " : "▸ "}${clip(label, isOpen ? size.width / 8 : 17)}`);
    if (isOpen) this.inside(box, ~member, size);
    else make(box, "text", { x: size.width / 2, y: 27, class: "below" }, clip(below, 25));
  }

  // What the colour stands for, in words, and the colour.
  figure(member) {
    const values = this.rowsIn(member).map((row) => this.rows[measure]?.[row]).filter((each) => each || each === 0);
    if (!values.length) return ["", "rgba(128,128,128,0.08)"];
    if (typeof values[0] === "string") {
      const counts = new Map();
      for (const word of values) counts.set(word, (counts.get(word) || 0) + 1);
      const ranked = [...counts].sort((a, b) => b[1] - a[1]);
      const words = ranked.slice(0, 2).map(([word, count]) => (member < 0 ? `${count} ${word}` : word));
      const [telling, count] = ranked.find(([word]) => word !== "float32") || ranked[0];
      return [words.join(", "), `rgba(${colourOf(telling)},${0.1 + (0.3 * count) / values.length})`];
    }
    const value = values.reduce((a, b) => (measure === "time_s" ? a + b : Math.max(a, b))), share = Math.min(1, value / this.most || 0);
    const words = measure === "time_s" ? `${seconds(value)}, ${+(100 * share).toPrecision(2)}%` : `error ${error(value)}`;
    return [words, `rgba(${HEAT},${0.7 * Math.sqrt(share)})`];
  }

  // The module is unfolded on both sides, and stays where it was on the screen.
  toggle(place) {
    const opens = !this.open.has(place), before = this.drawn.get(~place).getBoundingClientRect();
    for (const pane of panes) {
      const own = pane.groups.findIndex((group) => group.path === this.groups[place].path);
      if (own > 0) pane.open[opens ? "add" : "delete"](own);
      pane.draw();
    }
    const after = this.drawn.get(~place).getBoundingClientRect();
    this.view.scrollBy(after.left + after.width / 2 - before.left - before.width / 2, after.top - before.top);
  }

  choose(row, reveal = false) {
    for (const pane of panes) pane.chosen = pane === this ? row : null;
    const paths = [];
    for (let place = this.parents.get(row); reveal && place; place = this.parents.get(~place)) paths.push(this.groups[place].path);
    this.describe(row);
    for (const pane of panes) {
      pane.groups.forEach((group, place) => paths.includes(group.path) && pane.open.add(place));
      if (reveal) pane.scale = Math.max(pane.scale, 0.8);
      pane.draw();
      const near = paths.map((path) => ~pane.groups.findIndex((group) => group.path === path)).find((each) => each < 0 && pane.drawn.has(each));
      if (reveal) pane.centre(pane === this ? row : near);
    }
  }

  // scrollIntoView would move the notebook too.
  centre(member) {
    const box = this.drawn.get(member)?.getBoundingClientRect(), frame = this.view.getBoundingClientRect();
    if (box) this.view.scrollBy(box.left + box.width / 2 - frame.left - frame.width / 2, box.top + box.height / 2 - frame.top - frame.height / 2);
  }

  describe(row) {
    const aside = $("details"), own = (name) => this.rows[name]?.[row];
    aside.replaceChildren();
    aside.hidden = false;
    make(aside, "button", { "aria-label": "Close" }, "×").onclick = () => (aside.hidden = true);
    make(aside, "b", {}, own("op"));
    const [taken, given] = own("shapes").includes("→") ? own("shapes").split("→") : ["", own("shapes")];
    const lines = (text) => text.trim().replaceAll(", ", "\n"), list = make(aside, "dl");
    const facts = {
      name: own("node"), module: own("module"), change: own("change"), precision: own("precision"),
      time: own("time_s") == null ? "" : seconds(own("time_s")), error: own("error") == null ? "" : error(own("error")),
      takes: lines(taken), gives: lines(given), tensor: own("outputs"), attributes: own("attributes"),
    };
    for (const [title, text] of Object.entries(facts)) if (text) make(list, "dt", {}, title), make(list, "dd", {}, text);
    const readers = this.rows.sources.flatMap((sources, other) => (sources.includes(row) ? [other] : []));
    for (const [title, rows] of [["comes from", own("sources")], ["goes to", readers]]) {
      if (!rows.length) continue;
      make(list, "dt", {}, title);
      const links = make(list, "dd");
      for (const other of rows.slice(0, 20)) make(links, "button", {}, this.rows.node[other] || this.rows.op[other]).onclick = () => this.choose(other, true);
    }
  }

  resize() {
    this.svg.setAttribute("width", this.size.width * this.scale);
    this.svg.setAttribute("height", this.size.height * this.scale);
  }

  // The point under the pointer, or else the middle, stays where it is.
  zoom(to, x, y) {
    const frame = this.view.getBoundingClientRect(), before = this.svg.getBoundingClientRect();
    x ??= frame.left + frame.width / 2;
    y ??= frame.top + frame.height / 2;
    this.scale = Math.min(3, Math.max(0.03, to));
    this.resize();
    const after = this.svg.getBoundingClientRect();
    this.view.scrollBy(after.left + ((x - before.left) / before.width) * after.width - x, after.top + ((y - before.top) / before.height) * after.height - y);
  }

  fit(least = 0) {
    this.zoom(Math.max(least, Math.min(1, (this.view.clientWidth - 4) / this.size.width, (this.view.clientHeight - 4) / this.size.height)));
    this.view.scrollTop = 0;
  }
}

function colour() {
  measure = $("measure").value;
  panes.forEach((pane) => pane.draw());
  const words = new Set(panes.flatMap((pane) => pane.rows[measure] || []).filter((each) => each && typeof each === "string"));
  $("legend").replaceChildren();
  for (const word of words) make($("legend"), "i").append(word), ($("legend").lastChild.style.background = `rgba(${colourOf(word)},0.4)`);
  if (measure === "time_s" || measure === "error") $("legend").append(measure === "time_s" ? "A module has its nodes' time together." : "A module has its nodes' largest error.");
}

function find(test, sought) {
  hits = sought ? panes.flatMap((pane) => pane.rows.op.flatMap((_, row) => (test(pane.rows, row) ? [[pane, row]] : []))) : [];
  hit = -1;
  $("found").textContent = sought ? `${hits.length} found` : "";
  panes.forEach((pane) => pane.draw());
}

function next(step = 1) {
  if (!hits.length) return;
  hit = (Math.max(hit, step < 0 ? 0 : -1) + step + hits.length) % hits.length;
  $("found").textContent = `${hit + 1} of ${hits.length}`;
  hits[hit][0].choose(hits[hit][1], true);
}

function show() {
  const view = DATA.views[$("variant").selectedIndex];
  for (const id of ["panes", "measure", "found"]) $(id).replaceChildren();
  [hits, $("details").hidden, $("search").value] = [[], true, ""];
  panes = view.sides.map((side) => new Pane(side));
  for (const each of view.measures) make($("measure"), "option", { value: each }, MEASURES[each] || "");
  $("colouring").hidden = !view.measures[0];
  $("next-change").hidden = panes.length < 2;
  colour();
  panes.forEach((pane) => pane.fit(0.75));
  const first = DATA.first ? panes[0].rows.outputs.indexOf(DATA.first) : -1;
  if (first >= 0) panes[0].choose(first, true);
}

for (const view of DATA.views) make($("variant"), "option", {}, view.sides.at(-1).title);
$("variant").hidden = DATA.views.length < 2;
$("variant").onchange = show;
$("measure").onchange = colour;
$("search").oninput = () => {
  const words = $("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const text = (rows, row) => ["node", "op", "module", "outputs", "precision", "change"].map((name) => rows[name]?.[row] || "").join(" ").toLowerCase();
  find((rows, row) => words.every((word) => text(rows, row).includes(word)), words.length);
};
$("search").onkeydown = (event) => { if (event.key === "Enter") next(event.shiftKey ? -1 : 1); };
$("next-change").onclick = () => {
  if ($("search").value || !hits.length) ($("search").value = ""), find((rows, row) => rows.change[row], true);
  next();
};
$("fold").onclick = () => panes.forEach((pane) => ((pane.open = new Set([0])), pane.draw(), pane.fit(0.75)));
$("in").onclick = () => panes.forEach((pane) => pane.zoom(pane.scale * 1.4));
$("out").onclick = () => panes.forEach((pane) => pane.zoom(pane.scale / 1.4));
$("fit").onclick = () => panes.forEach((pane) => pane.fit());
// A frame may start hidden, with no size to fit into.
new ResizeObserver(([entry], observer) => entry.contentRect.height && (observer.disconnect(), show())).observe($("panes"));

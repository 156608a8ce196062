const TITLE = 17;
const INSET = 3;
const HUES = [205, 30, 160, 330, 55, 265, 185, 10];
const $ = (id) => document.getElementById(id);
// A node's sizes are in the file and in memory, and then the same for the base, if there is one.
const root = { label: DATA.title, sizes: [0, 0, 0, 0], children: [] };
const nodes = DATA.nodes.map(([, label, ...sizes]) => ({ label, sizes, children: [] }));
const compared = nodes.some((node) => node.sizes.length > 2);
nodes.forEach((node, n) => {
  node.parent = nodes[DATA.nodes[n][0]] || root;
  node.hue = node.parent.hue ?? HUES[root.children.length % HUES.length];
  node.parent.children.push(node);
  if (node.parent === root) node.sizes.forEach((size, at) => (root.sizes[at] += size));
});
let focus = root;

const now = (node) => node.sizes[+$("area").value];
const before = (node) => node.sizes[+$("area").value + 2] || 0;
// With a base, what was removed needs room too.
const area = (node) => (node.area ??= node.children.length ? node.children.reduce((sum, child) => sum + area(child), 0) : Math.max(now(node), before(node)));
const percent = (part) => `${+((100 * part) / (now(root) || 1)).toPrecision(3)}%`;

function bytes(count) {
  const [unit, size] = Object.entries({ GB: 1e9, MB: 1e6, kB: 1e3 }).find(([, size]) => count >= size) || ["B", 1];
  return `${+(count / size).toPrecision(3)} ${unit}`;
}

const figures = (node) => (compared && before(node) !== now(node) ? `${bytes(before(node))} → ` : "") + bytes(now(node));
const lineage = (node) => (node ? [...lineage(node.parent), node] : []);

function colour(node) {
  const change = (now(node) - before(node)) / Math.max(now(node), before(node));
  if (compared && change) return `rgba(${change > 0 ? "213,60,40" : "60,140,220"},${0.1 + 0.35 * Math.abs(change)})`;
  const nameless = compared || ["[unattributed]", "[the rest]"].includes(node.label);
  return nameless ? "rgba(128,128,128,0.16)" : `hsla(${node.hue},70%,52%,0.26)`;
}

// Rows of tiles are laid along the shorter side, and a row grows while that makes its tiles squarer.
function* squarified(children, [x, y, width, height]) {
  const items = children.filter(area).sort((a, b) => area(b) - area(a));
  const scale = (width * height) / items.reduce((sum, item) => sum + area(item), 0);
  for (let first = 0, end = 0; first < items.length; first = end) {
    const side = Math.min(width, height);
    let total = 0;
    for (let worst = Infinity; end < items.length; end++) {
      const grown = total + area(items[end]) * scale;
      const square = (grown / side) ** 2;
      const ratio = Math.max((area(items[first]) * scale) / square, square / (area(items[end]) * scale));
      if (ratio > worst) break;
      [total, worst] = [grown, ratio];
    }
    const thickness = total / side;
    let along = 0;
    for (const item of items.slice(first, end)) {
      const length = (area(item) * scale) / thickness;
      yield [item, width >= height ? [x, y + along, thickness, length] : [x + along, y, length, thickness]];
      along += length;
    }
    if (width >= height) [x, width] = [x + thickness, width - thickness];
    else [y, height] = [y + thickness, height - thickness];
  }
}

function lay(parent, box, depth, tiles) {
  for (const [node, [x, y, width, height]] of squarified(parent.children, box)) {
    if (!(width >= 2 && height >= 2)) continue;
    const open = node.children.length > 0 && depth < 2 && width > 60 && height > 50;
    const target = node.children.length ? node : node.parent;
    const tile = tiles.appendChild(document.createElement("div"));
    tile.className = `tile${open ? " open" : ""}${target !== focus ? " deeper" : ""}${node.match || (!open && node.holds) ? " match" : ""}`;
    tile.style.cssText = `left:${x}px;top:${y}px;width:${width}px;height:${height}px;background:${colour(node)}`;
    tile.title = `${node.label}: ${figures(node)}, ${percent(now(node))}`;
    if (width > 56 && height > 17) {
      const [across, lines] = [Math.floor((width - 8) / 6.7), Math.floor((height - 2) / 16)];
      const room = across * (width < 110 || open ? 1 : Math.max(1, lines - 1));
      const label = node.label.replace(`${node.parent.label}::`, "");
      tile.append(label.length > room ? `${label.slice(0, room - 1)}… ` : `${label} `);
      // A size is shown whole or not at all.
      const size = figures(node);
      if (size.length <= (open || lines < 2 ? across - label.length - 1 : across)) tile.appendChild(document.createElement("span")).textContent = size;
    } else tile.style.padding = 0;
    if (target === node && !depth) tile.tabIndex = 0;
    tile.onclick = () => zoom(target);
    tile.onkeydown = (event) => { if (event.key === "Enter") zoom(target); };
    tile.onmouseenter = tile.onfocus = () => ($("status").textContent = [...lineage(node.parent).slice(1).map((each) => each.label), tile.title].join(" › "));
    if (open) lay(node, [x + INSET, y + TITLE, width - 2 * INSET, height - TITLE - INSET], depth + 1, tiles);
  }
}

function zoom(node) {
  focus = node;
  const tiles = document.createDocumentFragment();
  lay(focus, [0, 0, $("map").clientWidth, $("map").clientHeight], 0, tiles);
  $("map").replaceChildren(tiles);
  const step = (each) => Object.assign(document.createElement("button"), { textContent: each === focus ? `${each.label} · ${figures(each)}` : each.label, onclick: () => zoom(each) });
  $("path").replaceChildren(...lineage(focus).map(step));
}

function search() {
  const text = $("search").value.toLowerCase();
  let found = 0;
  for (const node of nodes) {
    node.match = text !== "" && node.label.toLowerCase().includes(text);
    node.holds = false;
    // A match inside a match is counted already.
    node.inside = node.parent.match || node.parent.inside;
    if (node.match && !node.inside) found += now(node);
    if (node.match) lineage(node.parent).forEach((each) => (each.holds = true));
  }
  $("matched").textContent = text ? (found ? `${bytes(found)} in the named tiles` : "no named tile") : "";
  zoom(focus);
}

const legend = compared ? " Area is the larger of before and after; red grew and blue shrank." : "";
const rest = () => ($("status").textContent = `Click a tile to go in, and the path above to go back.${legend}`);
$("area").hidden = !root.sizes[1];
$("area").onchange = () => (nodes.forEach((node) => delete node.area), (focus = root), search());
$("search").oninput = search;
$("map").onmouseleave = rest;
onkeydown = (event) => { if (event.key === "Escape") zoom(focus.parent || root); };
new ResizeObserver(() => zoom(focus)).observe($("map"));
rest();

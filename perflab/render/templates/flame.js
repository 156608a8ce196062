const ROW = 20;
const $ = (id) => document.getElementById(id);
const trees = DATA.trees.map(grow);
const differential = DATA.trees[0].whole.length > 1;
let { root, frames, scale, notes } = trees[0];
let focus = root;

function grow(tree) {
  const names = tree.names.split("\n").map((line) => line.split("\t"));
  const root = { depth: -1, name: ["all", ""], amounts: tree.whole, children: [] };
  const frames = [];
  for (let at = 0, path = [root], step = 2 + tree.whole.length; at < tree.frames.length; at += step) {
    const [depth, name, ...amounts] = tree.frames.slice(at, at + step);
    const frame = { depth, name: names[name], amounts, parent: path[depth], children: [] };
    frame.parent.children.push(frame);
    frames.push((path[depth + 1] = frame));
  }
  return { root, frames, scale: tree.scale, notes: tree.notes };
}

const width = (frame) => frame.amounts[$("width").value];
const percent = (part) => `${+((100 * part) / (width(root) || 1)).toPrecision(3)}%`;

function amount(count) {
  const value = count * scale;
  const units = DATA.unit === "s" ? { s: 1, ms: 1e-3, µs: 1e-6 } : { GB: 1e9, MB: 1e6, kB: 1e3, B: 1 };
  const [unit, size] = Object.entries(units).find(([, size]) => value >= size) || Object.entries(units).pop();
  return value ? `${+(value / size).toPrecision(3)} ${unit}` : "0";
}

const figures = (frame) => (differential ? frame.amounts.slice(1) : frame.amounts).map(amount).join(" → ");

function colour({ name, amounts: [, before, after] }) {
  if (differential) {
    const change = (after - before) / Math.max(before, after);
    if (Math.abs(change) < 0.1) return "rgba(128,128,128,0.25)";
    return `rgba(${change > 0 ? "213,60,40" : "60,140,220"},${0.2 + 0.5 * Math.abs(change)})`;
  }
  const hash = [...name[0]].reduce((sum, letter) => sum + letter.codePointAt(0), 0);
  return `rgba(${["60,140,220", "235,140,30", "0,158,115"][name[2] || 0]},${0.3 + (hash % 5) * 0.05})`;
}

function box(frame, start, share) {
  const element = document.createElement("div");
  const [label, place] = frame.name;
  element.className = `frame${frame.match ? " match" : ""}${frame.depth < focus.depth ? " above" : ""}`;
  element.style.cssText = `top:${(frame.depth + 1) * ROW}px;left:${start * 100}%;width:${share * 100}%`;
  element.style.background = frame === root ? "rgba(128,128,128,0.25)" : colour(frame);
  element.title = `${label} ${place}: ${figures(frame)}, ${percent(width(frame))}`;
  if (share > 0.02) {
    element.append(`${label} `, document.createElement("span"));
    element.lastChild.textContent = `${figures(frame)} ${place}`;
  }
  element.onclick = () => zoom(frame);
  element.onmouseenter = () => ($("status").textContent = element.title);
  return element;
}

function draw() {
  const boxes = document.createDocumentFragment();
  let deepest = 0;
  for (let frame = focus.parent; frame; frame = frame.parent) boxes.append(box(frame, 0, 1));
  for (const work = [[focus, 0]]; work.length; ) {
    let [frame, start] = work.pop();
    boxes.append(box(frame, start, width(frame) / width(focus)));
    deepest = Math.max(deepest, frame.depth);
    for (const child of frame.children) {
      if (width(child) / width(focus) > 0.0007) work.push([child, start]);
      start += width(child) / width(focus);
    }
  }
  $("graph").style.height = `${(deepest + 2) * ROW}px`;
  $("graph").replaceChildren(boxes);
  $("reset").disabled = focus === root;
}

function zoom(frame) {
  focus = frame;
  draw();
}

function search() {
  const text = $("search").value.toLowerCase();
  let found = 0;
  for (const frame of frames) {
    frame.match = text !== "" && `${frame.name[0]} ${frame.name[1]}`.toLowerCase().includes(text);
    // A match inside a match is counted already.
    frame.inside = frame.parent.match || frame.parent.inside;
    if (frame.match && !frame.inside) found += width(frame);
  }
  $("matched").textContent = text ? (found ? `${percent(found)} matched` : "no match") : "";
  draw();
}

const rest = () => ($("status").textContent = `Click a frame to zoom. ${DATA.legend} ${notes}`);
$("title").textContent = DATA.title;
$("width").hidden = !differential;
$("width").onchange = () => ((focus = root), search());
$("libraries").hidden = trees.length < 2;
$("internals").onchange = () => {
  ({ root, frames, scale, notes } = trees[+$("internals").checked]);
  focus = root;
  search();
  rest();
};
$("search").oninput = search;
$("reset").onclick = () => zoom(root);
$("graph").onmouseleave = rest;
onkeydown = (event) => { if (event.key === "Escape") zoom(root); };
rest();
draw();

// Times are nanoseconds on an axis from which the stretches between cycles are cut.
const ROW = 18, TITLE = 20, AXIS = 20, NARROWEST_VIEW = 100;
const byId = id => document.getElementById(id);
const canvas = byId("lanes"), tip = byId("tip");
const lastPiece = DATA.pieces.at(-1), LENGTH = Math.max(lastPiece[0] + lastPiece[2], NARROWEST_VIEW);
const tops = [];
DATA.lanes.forEach(([, first, count], lane) => {
  for (let row = first; row < first + count; row++) tops[row] = row * ROW + (lane + 1) * TITLE;
});
const boxes = DATA.boxes.map(([row, left, width, name, style, detail, count = 1, busy]) => (
  { top: tops[row], left, width, name: DATA.texts[name], code: name, detail: DATA.texts[detail], style: DATA.styles[style], count, busy }));
let from = 0, span = LENGTH, pixels = 1, dragged = null;
// With a search: the numbers of the names that match, and the box that Enter last went to.
let matched = null, visited = null;

const toX = time => (time - from) / span * pixels;
const toTime = x => from + x / pixels * span;

function duration(ns, finest = ns / 100) {
  const [size, unit] = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"]].find(([size]) => ns >= size) ?? [1, "ns"];
  const decimals = Math.min(Math.log10(size), Math.max(0, Math.ceil(Math.log10(size / (finest || 1)) - 1e-9)));
  return `${(ns / size).toFixed(decimals)} ${unit}`;
}

function trueTime(left) {
  const [start, time] = DATA.pieces.findLast(([start]) => start <= left) ?? DATA.pieces[0];
  return left - start + time;
}

function pen(target, height) {
  Object.assign(target, { width: pixels * devicePixelRatio, height: height * devicePixelRatio });
  Object.assign(target.style, { width: `${pixels}px`, height: `${height}px` });
  const context = target.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  return Object.assign(context, { font: "11px system-ui, sans-serif", textBaseline: "middle", fillStyle: getComputedStyle(document.body).color });
}

function drawAxis() {
  const context = pen(byId("axis"), AXIS), rough = span / pixels * 100, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find(factor => factor * power >= rough);
  let free = -1;
  for (const [start, time, length] of DATA.pieces) {
    const last = time + Math.min(length, from + span - start);
    for (let tick = Math.ceil((time + Math.max(0, from - start)) / step) * step; tick <= last; tick += step) {
      const x = toX(tick - time + start), label = tick ? duration(tick, step) : "0";
      if (x < free) continue;
      context.fillRect(x, 4, 1, AXIS);
      context.fillText(label, x + 4, AXIS / 2);
      free = x + context.measureText(label).width + 10;
    }
  }
}

function draw() {
  const height = tops.at(-1) + ROW;
  canvas.style.height = `${height}px`;
  pixels = canvas.parentElement.clientWidth;
  if (!pixels) return;
  drawAxis();
  const context = pen(canvas, height), ink = context.strokeStyle = context.fillStyle;
  context.globalAlpha = 0.75;
  for (const [title, first] of DATA.lanes) context.fillText(title, 0, tops[first] - TITLE / 2 + 1);
  for (const box of boxes) {
    const left = Math.max(0, toX(box.left)), width = Math.min(pixels, toX(box.left + box.width)) - left;
    if (width < 0) continue;
    const faded = matched && !matched.has(box.code);
    context.globalAlpha = faded ? 0.15 : box.count > 1 ? 0.5 : 1;
    context.fillStyle = box.style[1];
    context.fillRect(left, box.top, width > 3 ? width - 1 : Math.max(width, matched && !faded ? 2 : 0.5), ROW - 1);
    if (box === visited) context.strokeRect(left, box.top, Math.max(width - 1, 2), ROW - 1);
    if (width < 28) continue;
    const label = box.count > 1 ? `${box.count} events` : box.name, room = Math.floor((width - 6) / 6);
    context.globalAlpha = faded ? 0.5 : 1;
    context.fillStyle = faded || box.count > 1 ? ink : "black";
    context.fillText(label.length > room ? `${label.slice(0, room - 1)}…` : label, left + 3, box.top + ROW / 2, width - 6);
  }
}

function show(start, length) {
  span = Math.min(LENGTH, length);
  from = Math.max(0, Math.min(LENGTH - span, start));
  tip.hidden = true;
  draw();
}

function zoom(factor, x = pixels / 2) {
  const length = Math.min(LENGTH, Math.max(NARROWEST_VIEW, span * factor));
  show(toTime(x) - x / pixels * length, length);
}

function boxAt({ offsetX: x, offsetY: y }) {
  const row = boxes.filter(box => box.top <= y && y < box.top + ROW);
  const within = slack => row.findLast(box => toX(box.left) - slack <= x && x <= toX(box.left + box.width) + slack);
  return within(0) ?? within(2);
}

function explain(event) {
  const box = boxAt(event);
  tip.hidden = !box;
  if (!box) return;
  const merged = box.count > 1, start = duration(trueTime(box.left), Math.min(span / pixels, LENGTH / 1000));
  tip.textContent = [
    merged ? `${box.count} events; the longest is ${box.name}` : box.name,
    `${duration(merged ? box.busy : box.width)} · ${box.style[0]} · at ${start}`,
    merged ? "" : box.detail,
  ].filter(Boolean).join("\n");
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 2))}px`;
  tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 2)}px`;
}

const fit = box => show(box.left - box.width * 0.05, Math.max(NARROWEST_VIEW, box.width * 1.1));
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// The figures are those of all the events, merged or not. The times of several names may overlap, so they get no sum.
function search() {
  const text = byId("search").value.trim().toLowerCase();
  const byCategory = new Set(boxes.filter(box => box.style[0].toLowerCase() === text).map(box => box.code));
  const codes = [...DATA.totals.keys()].filter(code => byCategory.has(code) || DATA.texts[code].toLowerCase().includes(text));
  const calls = codes.reduce((sum, code) => sum + (DATA.totals[code][0] || 1), 0);
  // A name with one event has no totals but its box.
  const total = DATA.totals[codes[0]]?.[1] ?? boxes.find(box => box.code === codes[0])?.width;
  const extent = codes.length > 1 ? ` of ${codes.length} names` : total ? `, ${duration(total)} in all` : "";
  const rest = DATA.unsearched ? `; ${counted(DATA.unsearched, "name")} not drawn, and not searched` : "";
  byId("found").textContent = text && (codes.length ? counted(calls, "event") + extent : "no match") + rest;
  [matched, visited] = [text ? new Set(codes) : null, null];
  draw();
}

function visit(step) {
  const hits = boxes.filter(box => matched?.has(box.code)).sort((a, b) => a.left - b.left || a.top - b.top);
  if (!hits.length) return;
  visited = hits.at((visited ? hits.indexOf(visited) + step : Math.min(step, 0)) % hits.length);
  fit(visited);
  canvas.parentElement.scrollTop = visited.top - canvas.parentElement.clientHeight / 2;
}

byId("search").oninput = search;
byId("search").onkeydown = event => { if (event.key === "Enter") visit(event.shiftKey ? -1 : 1); };
canvas.addEventListener("wheel", event => {
  // A plain wheel still scrolls the notebook. A pinch arrives with ctrlKey set.
  if (event.ctrlKey || event.metaKey) zoom(Math.exp(Math.max(-0.5, Math.min(0.5, event.deltaY / 150))), event.offsetX);
  else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) show(toTime(event.deltaX), span);
  else return;
  event.preventDefault();
}, { passive: false });
canvas.onpointerdown = event => { dragged = toTime(event.offsetX); canvas.setPointerCapture(event.pointerId); };
canvas.onpointerup = canvas.onpointercancel = () => { dragged = null; };
canvas.onpointermove = event => dragged === null ? explain(event) : show(dragged - event.offsetX / pixels * span, span);
canvas.onpointerleave = () => { tip.hidden = true; };
canvas.ondblclick = event => {
  const box = boxAt(event);
  if (box) fit(box);
  else show(0, LENGTH);
};
const KEYS = {
  "+": () => zoom(0.5), "-": () => zoom(2), 0: () => show(0, LENGTH),
  ArrowLeft: () => show(from - span / 5, span), ArrowRight: () => show(from + span / 5, span),
};
canvas.onkeydown = event => KEYS[event.key]?.();
byId("in").onclick = KEYS["+"];
byId("out").onclick = KEYS["-"];
byId("all").onclick = KEYS[0];

for (const [name, colour] of DATA.legend) {
  const entry = byId("legend").appendChild(document.createElement("span")), swatch = document.createElement("i");
  swatch.style.background = colour;
  entry.append(swatch, name);
}
byId("note").textContent = DATA.note;
new ResizeObserver(draw).observe(canvas.parentElement);
matchMedia("(prefers-color-scheme: dark)").onchange = draw;

const $ = (id) => document.getElementById(id);
const view = $("view"), picture = $("picture");
let scale = 1;

// The point under the pointer, or else the middle, stays where it is.
function zoom(to, x = view.clientWidth / 2, y = view.clientHeight / 2) {
  const frame = view.getBoundingClientRect(), before = picture.getBoundingClientRect();
  const across = (frame.left + x - before.left) / before.width, down = (frame.top + y - before.top) / before.height;
  scale = Math.min(6, Math.max(0.05, to));
  picture.style.width = `${picture.naturalWidth * scale}px`;
  const after = picture.getBoundingClientRect();
  view.scrollBy(after.left + across * after.width - frame.left - x, after.top + down * after.height - frame.top - y);
}

const fit = () => zoom(Math.min(1, view.offsetWidth / picture.naturalWidth, (view.offsetHeight - 1) / picture.naturalHeight));
const zoomAt = (event, factor) => zoom(scale * factor, event.clientX - view.offsetLeft, event.clientY - view.offsetTop);

$("title").textContent = picture.alt = DATA.title;
$("note").textContent = `${DATA.note} Double-click or Ctrl-scroll to zoom, and drag to move.`;
$("in").onclick = () => zoom(scale * 1.4);
$("out").onclick = () => zoom(scale / 1.4);
$("fit").onclick = picture.onload = onresize = fit;
view.ondblclick = (event) => zoomAt(event, 1.8);
view.onpointermove = (event) => event.buttons === 1 && view.scrollBy(-event.movementX, -event.movementY);
view.addEventListener("wheel", (event) => {
  if (!event.ctrlKey && !event.metaKey) return;
  event.preventDefault();
  zoomAt(event, Math.exp(-event.deltaY / 400));
}, { passive: false });
picture.src = `data:image/svg+xml;base64,${DATA.svg}`;

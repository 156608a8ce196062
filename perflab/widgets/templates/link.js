const STOPS = "pl-stops-";

// After a reload, JupyterLab no longer knows which output a display's id stands for, and drops its updates.
function keepTwin(model) {
  const twin = model.get("twin");
  const mark = `perflab-saved-${model.get("key")}`;
  for (const cell of model.widget_manager.context?.model.cells ?? []) {
    for (let place = 0; place < (cell.outputs?.length ?? 0); place++) {
      const html = [cell.outputs.get(place).data["text/html"] ?? []].flat().join("");
      if (html.includes(mark) && html !== twin["text/html"]) {
        cell.outputs.set(place, { output_type: "display_data", data: twin, metadata: {} });
      }
    }
  }
}

// A widget's own messages wait in line behind a running cell. Those on the control channel don't.
function cancel(model, event) {
  const button = event.target.closest?.(`.pl-view-${model.get("key")} button[class*="${STOPS}"]`);
  const kernel = model.widget_manager.kernel;
  if (!button || !kernel) return;
  const header = {
    msg_id: `perflab-${Date.now()}-${Math.random()}`,
    msg_type: "perflab_cancel",
    date: new Date().toISOString(),
    session: kernel.clientId,
    username: kernel.username,
    version: "5.3",
  };
  const bar = [...button.classList].find((name) => name.startsWith(STOPS)).slice(STOPS.length);
  kernel.sendControlMessage({ channel: "control", header, parent_header: {}, metadata: {}, content: { bar } });
}

// The widgets' manager marks a view so when its kernel restarts, but not when it is shut down or changed.
function disconnect(model) {
  for (const view of document.querySelectorAll(`.pl-view-${model.get("key")}`)) {
    view.classList.add("jupyter-widgets-disconnected");
  }
}

export default {
  initialize({ model }) {
    const clicked = (event) => cancel(model, event);
    document.addEventListener("click", clicked, true);
    model.on("change:twin", () => keepTwin(model));
    model.widget_manager.kernel?.disposed.connect(() => disconnect(model));
    keepTwin(model);
    return () => document.removeEventListener("click", clicked, true);
  },
};

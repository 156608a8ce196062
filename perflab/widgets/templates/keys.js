// JupyterLab takes a key in a menu, a tick or a button for a command: x cuts the cell. Ctrl+S and the like stay its own.
if (!window.perflabKeys) {
  window.perflabKeys = (event) => {
    const isCommand = event.ctrlKey || event.metaKey || event.key === "Escape" || (event.shiftKey && event.key === "Enter");
    // Its shortcuts match the focused element itself, so a mark on the panel would come too late.
    if (event.target.closest?.(".pl-panel")) event.target.toggleAttribute("data-lm-suppress-shortcuts", !isCommand);
  };
  window.addEventListener("keydown", window.perflabKeys, true);
}

"""The views of the dashboard, made of ipywidgets. Each keeps a static twin of what it shows."""

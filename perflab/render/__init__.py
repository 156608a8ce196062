"""Drawing results: one view for each kind, and HTML, text and Markdown for any view."""

"""What the studies share: tables, pages, figures and the runner."""

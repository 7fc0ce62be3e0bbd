"""The tables and figures in results/. A study is a module here with `build(folder: Path) -> None`."""

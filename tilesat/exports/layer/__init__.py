"""The plan of a layer, as a module that installs itself into tt_transformers."""

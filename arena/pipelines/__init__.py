"""Image pipelines, written once against the back-end protocol. Private: import from `arena`."""

site_name: probgraph
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
hooks: [docs/reference.py]
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}
nav:
  - index.md
  - Fitting: [fitting.md, regression.md, random-effects.md, likelihoods.md, inference.md, plots.md, large-data.md, storing.md, gallery.md]
  - Models: [distributions.md, composing.md, scipy.md, multivariate.md, bijectors.md]
  - The graph: [graph.md, control-flow.md, training.md]
  - Extending: [adding-a-family.md, adding-an-op.md, architecture.md]
  - Reference: [coming-from.md, accuracy.md, performance.md, api.md]

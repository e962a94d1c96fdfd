site_name: probgraph
theme:
  name: material
  font: false
  features: [navigation.tabs, navigation.sections, content.code.copy]
hooks: [docs/reference.py]
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - attr_list
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}
nav:
  - Start:
      - Overview: index.md
      - tutorial.md
      - Tasks:
          - tasks/which-distribution.md
          - tasks/reliability.md
          - tasks/survival.md
          - tasks/floods.md
          - tasks/losses.md
          - tasks/counts.md
          - tasks/peak.md
      - gallery.md
  - Guides:
      - Fitting: [fitting.md, regression.md, random-effects.md, likelihoods.md, large-data.md]
      - Using a fit: [inference.md, plots.md, storing.md]
      - Models: [distributions.md, composing.md, scipy.md, multivariate.md, bijectors.md, adding-a-family.md]
      - The graph: [graph.md, control-flow.md, training.md, adding-an-op.md]
  - Reference:
      - API:
          - Overview: api.md
          - api/fitting.md
          - api/results.md
          - api/distributions.md
          - api/bijectors.md
          - api/graph.md
          - api/ops.md
          - api/special.md
          - api/training.md
      - families.md
      - numpy.md
      - coming-from.md
      - limits.md
      - compatibility.md
  - Measurements: [accuracy.md, convergence.md, coverage.md, performance.md]
  - How it works: [architecture.md, numerical-methods.md]

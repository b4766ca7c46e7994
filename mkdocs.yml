site_name: Fitwell
site_description: A table and a target in, a model that you can defend out.
docs_dir: docs
use_directory_urls: false # so that the built pages open from disk
exclude_docs: |
  hooks.py
  __pycache__
hooks: [docs/hooks.py]
strict: true

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false # which would come from another host

markdown_extensions: [tables, fenced_code, { toc: { permalink: false } }]

plugins:
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: { warnings: false }
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            separate_signature: true

nav:
  - Fitwell: index.md
  - Tutorial: tutorial.md
  - Glossary: glossary.md
  - Whole jobs:
      [rate-review.md, examples/claim-counts.md, examples/binary-outcome.md, examples/regression.md, deployment.md, from-r.md]
  - Data: [reading.md, exploring.md, audit.md, formulas.md, scale.md]
  - Studies: [study.md, readable.md, best.md, claims.md, controls.md, revising.md, workbench.md]
  - Single models: [regression.md, outcomes.md, survival.md, smooths.md, shrinkage.md, selection.md, trees.md, network.md]
  - Judging a model: [diagnostics.md, resampling.md, classification.md, explanations.md]
  - Using a model: [exporting.md, document.md, serving.md, monitoring.md, what-if.md, premiums.md]
  - Reference:
      [commands.md, reference/commands.md, python.md, reference/python.md, reference/charts.md, findings.md, formats.md]
  - Methods: [methods.md, benchmarks.md]
  - The project: [contributing.md, architecture.md, changelog.md]

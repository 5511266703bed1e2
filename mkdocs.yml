site_name: shrinkzoo
strict: true
use_directory_urls: false
hooks: [scripts/site.py]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
theme:
  name: readthedocs
  navigation_depth: 2
markdown_extensions:
  - toc:
      permalink: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            members_order: source
            filters: ["!^_"]
nav:
  - Quick start: index.md
  - Tutorials:
      - tutorial.md
      - tutorial-python.md
  - Data:
      - files.md
      - columns.md
  - Fitting:
      - interface.md
      - choosing.md
      - priors.md
      - methods.md
      - gibbs.md
      - networks.md
      - deep.md
      - own-models.md
      - scikit-learn.md
      - scale.md
  - Using a fit:
      - comparison.md
      - pruning.md
      - averaging.md
      - updating.md
  - Examples:
      - examples/own_prior.md
      - examples/own_model.md
      - examples/own_module.md
      - examples/own_loop.md
      - examples/several_hosts.md
      - experiments.md
  - Reference:
      - mathematics.md
      - api.md
      - saved-fits.md
      - limits.md
      - benchmarks.md
      - CONTRIBUTING.md
      - licence.md

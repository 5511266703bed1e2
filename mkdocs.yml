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
      - tutorial-trial.md
      - tutorial-survival.md
  - Guides:
      - files.md
      - columns.md
      - choosing.md
      - multilevel.md
      - smooths.md
      - survival.md
      - selection.md
      - effects.md
      - checking.md
      - sensitivity.md
      - comparison.md
      - report.md
      - pruning.md
      - averaging.md
      - updating.md
      - networks.md
      - scikit-learn.md
      - own-models.md
      - scale.md
      - experiments.md
  - Reference:
      - interface.md
      - likelihoods.md
      - priors.md
      - methods.md
      - gibbs.md
      - ep.md
      - deep.md
      - mathematics.md
      - api.md
      - saved-fits.md
      - limits.md
      - benchmarks.md
      - "Example: your own prior": examples/own_prior.md
      - "Example: a NumPyro model": examples/own_model.md
      - "Example: a Flax module": examples/own_module.md
      - "Example: a training loop": examples/own_loop.md
      - "Example: several hosts": examples/several_hosts.md
      - CONTRIBUTING.md
      - licence.md

site_name: beliefnets
site_dir: build/site
# The pages then work from a folder, without a server.
use_directory_urls: false
exclude_docs: /results/

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    primary: blue grey

extra_css: [style.css]
hooks: [scripts/formulas.py]
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_options: {warn_missing_types: false, returns_multiple_items: false}
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn

nav:
  - Start: index.md
  - Tutorials:
      - tutorials/table.md
      - tutorials/images.md
      - tutorials/sounds.md
      - tutorials/experiments.md
      - tutorials/lightning.md
  - How to:
      - how-to/data.md
      - how-to/questions.md
      - how-to/synthetic.md
      - how-to/rbm.md
      - how-to/large-data.md
      - how-to/configs.md
      - how-to/cluster.md
      - how-to/resume.md
      - how-to/wandb.md
      - how-to/trainer.md
      - how-to/torch.md
      - how-to/plugins.md
  - Explanation:
      - explanation/pbn.md
      - explanation/choosing.md
      - explanation/classifiers.md
      - explanation/probabilities.md
      - explanation/boltzmann.md
      - explanation/likelihoods.md
      - explanation/theory.md
  - Reference:
      - reference/glossary.md
      - reference/commands.md
      - reference/intake.md
      - reference/config.md
      - reference/python.md
      - reference/outputs.md
      - reference/report.md
      - reference/limits.md
      - reference/results.md
      - reference/performance.md

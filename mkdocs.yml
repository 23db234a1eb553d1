site_name: fedlnl
site_description: Federated learning that stays accurate when the sites' labels are wrong
strict: true
use_directory_urls: false  # so that the built manual opens from disk
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/hooks.py]

theme:
  name: material
  font: false  # the manual loads nothing from elsewhere
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, primary: indigo}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, primary: indigo}

validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn

markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Welcome: index.md
  - Install: install.md
  - Tutorials:
      - Data frames in a notebook: tutorial-python.md
      - A private deployment: tutorial-deployment.md
      - Tables: tutorial-table.md
      - Pictures: tutorial-images.md
  - How to:
      - Use it with scikit-learn: scikit-learn.md
      - Prepare your data: data.md
      - Train on text: text.md
      - Watch a run: watching.md
      - Review labels: review.md
      - Use the review page: review-page.md
      - Deploy to real sites: deployment.md
      - Set a site's policy: policy.md
      - Operate a deployment: operations.md
      - Run in containers: containers.md
      - Choose a runtime: runtimes.md
      - Run sweeps: experiments.md
      - Add a method or model: extending.md
  - Explanations:
      - When a label is called wrong: verdicts.md
      - The audit: audit.md
      - What reviews teach: refit.md
      - Scores: scores.md
      - What leaves a site: privacy.md
      - Threat model: threat-model.md
      - Secure sums: secure-sums.md
      - Differential privacy: differential-privacy.md
      - Choosing a method: methods.md
      - fedlnl_plus: fedlnl-plus.md
      - fedlnl_linear: fedlnl-linear.md
      - FedLNL: method.md
  - Measurements:
      - Results on real data: results.md
      - The methods compared: comparison.md
      - Speed and memory: speed.md
  - Reference:
      - Python: api.md
      - Commands: commands.md
      - Settings: configuration.md
      - The run folder: run-folder.md
      - A table's columns: columns.md
      - Images: images.md
      - Pretrained encoders: encoders.md
      - Glossary: glossary.md
  - Contributing:
      - Architecture: architecture.md
      - Folders and tests: contributing.md

site_name: gpuoob
site_description: Out-of-bag evaluation of random forests and other bagged ensembles, on GPUs and CPUs
site_dir: build/site
use_directory_urls: false  # so that the built site opens from the file system

# A broken link or anchor, a page outside the navigation or a malformed docstring fails the build.
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false  # it would load from the network; Pygments highlights at build time
  navigation_depth: 3

extra_css: [site.css]
exclude_docs: "*.py"

nav:
  - Getting started:
      - index.md
      - reading.md
      - alternatives.md
  - Guides:
      - classification.md
      - regression.md
      - survival.md
      - r.md
      - gpu.md
      - backend.md
  - Analyses:
      - trust.md
      - prediction.md
      - importance.md
      - diagnosis.md
      - proximities.md
      - search.md
      - multilabel.md
  - Reference:
      - evaluate.md
      - models.md
      - cli.md
      - files.md
      - reports.md
      - scale.md
      - api.md
      - commands.md
      - performance.md
      - architecture.md

markdown_extensions:
  - attr_list
  - mkdocs-click
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            extensions: [docs/shared_parameters.py]
            filters: ["!^_", "!^get_columns$"]
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

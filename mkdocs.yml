site_name: envspec
site_description: A compiler for reinforcement-learning environments
site_dir: out/manual
use_directory_urls: false  # so that the pages open from a folder, without a server
strict: true
validation: {omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn}
exclude_docs: "/hooks.py\n__pycache__/"
hooks: [docs/hooks.py]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            filters: ["!^_", "^__(call|getitem)__$"]
            heading_level: 3
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

nav:
  - index.md
  - Guides: [guide_env.md, guide_robot.md, guide_lift.md, guide_fit.md, coming_from.md]
  - The spec: [spec.md, envs.md, observations.md, randomization.md, physics.md]
  - Tasks on a model: [model_tasks.md, signals.md, scene.md, terrain.md]
  - Training: [training.md, factories.md, trainers.md]
  - After training: [play.md, evaluation.md, margins.md, export.md]
  - Reference:
      - commands.md
      - keys.md
      - diagnostics.md
      - api.md
      - formats.md
      - guarantees.md
      - performance.md
      - architecture.md
      - CHANGELOG.md

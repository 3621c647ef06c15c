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
  - Guides: [guide_robot.md, guide_lift.md, guide_env.md, guide_game.md, own_env.md, coming_from.md]
  - The spec:
      - spec.md
      - episodes.md
      - randomization.md
      - fit.md
      - physics.md
      - observations.md
      - sources.md
      - actions.md
      - variants.md
      - model_tasks.md
      - scene.md
      - urdf.md
      - terrain.md
      - starts.md
      - expressions.md
      - curricula.md
      - jax_libraries.md
      - backends.md
  - Training:
      - training.md
      - trainers.md
      - gymnasium_env.md
      - jax_env.md
      - brax.md
      - rsl_rl.md
      - sb3.md
      - rllib.md
      - meta_rl.md
      - garage.md
  - After training: [play.md, evaluation.md, margins.md, replay.md, onnx_policies.md, export.md, runtime.md]
  - Reference:
      - keys.md
      - commands.md
      - checks.md
      - diagnostics.md
      - api.md
      - formats.md
      - guarantees.md
      - versions.md
      - CHANGELOG.md
      - performance.md
      - experiments.md
      - architecture.md

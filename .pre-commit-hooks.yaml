- id: envspec-validate
  name: envspec validate
  description: Find the mistakes in envspec specs, without running any code that they name.
  entry: envspec validate --changed
  language: python
  additional_dependencies: [--config-settings=lite=true]  # an argument for pip, which lite/backend.py reads
  require_serial: true
  files: (^|/)specs/.*\.(ya?ml|json)$

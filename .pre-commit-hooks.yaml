- id: envspec-validate
  name: envspec validate
  description: Find the mistakes in envspec specs, without running any code that they name.
  entry: envspec validate --changed
  language: python
  require_serial: true
  files: (^|/)specs/.*\.(ya?ml|json)$

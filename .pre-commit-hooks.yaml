- id: envspec-validate
  name: envspec validate
  description: Find the mistakes in envspec specs, without running any code that they name.
  entry: envspec validate
  language: python
  files: (^|/)specs/.*\.(ya?ml|json)$

version: 2
models:
  - name: latest
    columns:
      - name: id
        tests: [unique, not_null]

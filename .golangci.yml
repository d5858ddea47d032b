version: "2"
run:
  build-tags: [gms_pure_go, interop]
linters:
  default: standard
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0

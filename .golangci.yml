version: "2"
run:
  build-tags: [engines]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gocritic, intrange, misspell, nilerr, nolintlint, revive, unconvert, unparam, usestdlibvars]
  settings:
    errcheck:
      # Closing what was only read cannot lose anything.
      exclude-functions: [golang.org/x/sys/unix.Close]
    misspell:
      ignore-rules: [optimised, recognises]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/gpu-hook]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0

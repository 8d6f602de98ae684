version: "2"

run:
  build-tags: [lab]

linters:
  default: standard
  enable:
    - bidichk
    - copyloopvar
    - durationcheck
    - gocheckcompilerdirectives
    - nolintlint
    - unconvert
    - usestdlibvars
  settings:
    staticcheck:
      # Errors may begin with a proper name, and the QF checks are an editor's suggestions.
      checks: [all, -ST1000, -ST1003, -ST1005, -ST1016, -ST1020, -ST1021, -ST1022, -QF*]
  exclusions:
    presets: [std-error-handling]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

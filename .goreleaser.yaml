version: 2
project_name: mqdup

builds:
  - main: ./cmd/mqdup
    env: [CGO_ENABLED=0]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.version={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    files: [LICENSE, README.md, docs/*, deploy/prometheus/alerts.yml]

checksum:
  name_template: checksums.txt

changelog:
  use: git
  sort: asc

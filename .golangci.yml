version: "2"
linters:
  enable: [bodyclose, copyloopvar, depguard, errorlint, forbidigo, gocritic, gosec, intrange, misspell, nolintlint, revive, unconvert, unparam, usestdlibvars]
  exclusions:
    presets: [common-false-positives, std-error-handling]
    rules:
      - {path: _test\.go, linters: [gosec]}
      # A set of related constants may share one line.
      - {linters: [revive], text: should have its own declaration}
      # inject.Harness documents these methods.
      - {path: ^internal/trial/, linters: [revive], text: exported method Executor}
      - {path-except: '^(inject|internal/(history|breakpoint|profile|completion|diagnosis))/', linters: [forbidigo]}
  settings:
    gosec:
      # Wire formats convert between integer sizes on every line, and the paths and commands are the user's own.
      excludes: [G115, G204, G304]
    forbidigo:
      forbid:
        - {pattern: '^time\.(Now|Since|Until|After|AfterFunc|Sleep|Tick|NewTimer|NewTicker)$', msg: a pure package receives times from its caller}
    depguard:
      # The layers are those of docs/architecture.md. A package name that ends in $ excludes its subpackages.
      rules:
        leaves:
          files: ["**/inject/*.go", "**/internal/protocol/*.go", "**/internal/taskgroup/*.go", "**/internal/resources/*.go", "**/internal/buildlock/*.go", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/mqdup/mqdup/, desc: imports nothing else of the project}
        scenarios:
          files: ["**/scenarios/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/mqdup/mqdup/scenarios
          deny:
            - {pkg: github.com/mqdup/mqdup/, desc: scenarios imports only its own packages}
        verify:
          files: ["**/verify/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/mqdup/mqdup/verify
          deny:
            - {pkg: github.com/mqdup/mqdup/, desc: verify imports only its own packages}
        launch:
          files: ["**/internal/launch/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/mqdup/mqdup/internal/launch
          deny:
            - {pkg: github.com/mqdup/mqdup/, desc: launch imports only its own packages}
        reports:
          files: ["**/reports/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/mqdup/mqdup/reports
            - github.com/mqdup/mqdup/verify$
          deny:
            - {pkg: github.com/mqdup/mqdup/, desc: reports are made from the Result alone}
        proxy:
          files: ["**/internal/proxy/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/mqdup/mqdup/internal/protocol$
          deny:
            - {pkg: github.com/mqdup/mqdup/, desc: the proxy knows no particular protocol}
        history:
          files: ["**/internal/history/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/mqdup/mqdup/inject
            - github.com/mqdup/mqdup/internal/protocol$
          deny:
            - {pkg: github.com/mqdup/mqdup/, desc: history is the lowest pure layer}
        analysis:
          files: ["**/internal/breakpoint/*.go", "**/internal/profile/*.go", "**/internal/diagnosis/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/mqdup/mqdup/inject
            - github.com/mqdup/mqdup/scenarios$
            - github.com/mqdup/mqdup/verify
            - github.com/mqdup/mqdup/internal/protocol$
            - github.com/mqdup/mqdup/internal/history$
          deny:
            - {pkg: github.com/mqdup/mqdup/, desc: depends only on the history and the models}
        completion:
          files: ["**/internal/completion/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/mqdup/mqdup/inject
            - github.com/mqdup/mqdup/internal/protocol$
            - github.com/mqdup/mqdup/internal/history$
            - github.com/mqdup/mqdup/internal/profile
          deny:
            - {pkg: github.com/mqdup/mqdup/, desc: depends only on the history and the profile}
        pure:
          files: ["**/inject/*.go", "**/internal/history/*.go", "**/internal/breakpoint/*.go", "**/internal/profile/*.go", "**/internal/completion/*.go", "**/internal/diagnosis/*.go", "!$test"]
          deny:
            - {pkg: os, desc: a pure package does no I/O and is deterministic}
            - {pkg: net, desc: a pure package does no I/O and is deterministic}
            - {pkg: io, desc: a pure package does no I/O and is deterministic}
            - {pkg: syscall, desc: a pure package does no I/O and is deterministic}
            - {pkg: context, desc: a pure package does no I/O and is deterministic}
            - {pkg: math/rand, desc: a pure package does no I/O and is deterministic}
        metrics:
          files: ["**/internal/metrics/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/mqdup/mqdup/inject
            - github.com/mqdup/mqdup/reports$
            - github.com/mqdup/mqdup/internal/protocol$
            - github.com/mqdup/mqdup/internal/history$
          deny:
            - {pkg: github.com/mqdup/mqdup/, desc: metrics come from the recorded events alone}
        kafka:
          files: ["**/internal/brokers/*.go", "**/internal/brokers/kafka/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/mqdup/mqdup/inject
            - github.com/mqdup/mqdup/scenarios$
            - github.com/mqdup/mqdup/verify/snapshot
            - github.com/mqdup/mqdup/internal/protocol
            - github.com/mqdup/mqdup/internal/launch
            - github.com/mqdup/mqdup/internal/taskgroup
            - github.com/mqdup/mqdup/internal/brokers$
            - github.com/mqdup/mqdup/internal/brokers/kafka
          deny:
            - {pkg: github.com/mqdup/mqdup/, desc: a driver knows no other driver and no higher layer}
        rabbitmq:
          files: ["**/internal/brokers/rabbitmq/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/mqdup/mqdup/inject
            - github.com/mqdup/mqdup/scenarios$
            - github.com/mqdup/mqdup/verify/snapshot
            - github.com/mqdup/mqdup/internal/protocol
            - github.com/mqdup/mqdup/internal/launch
            - github.com/mqdup/mqdup/internal/taskgroup
            - github.com/mqdup/mqdup/internal/brokers$
            - github.com/mqdup/mqdup/internal/brokers/rabbitmq
          deny:
            - {pkg: github.com/mqdup/mqdup/, desc: a driver knows no other driver and no higher layer}
        stores:
          files: ["**/internal/stores/**", "!**/storetest/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/mqdup/mqdup/inject
            - github.com/mqdup/mqdup/scenarios$
            - github.com/mqdup/mqdup/verify/snapshot
            - github.com/mqdup/mqdup/internal/protocol
            - github.com/mqdup/mqdup/internal/launch
            - github.com/mqdup/mqdup/internal/taskgroup
            - github.com/mqdup/mqdup/internal/stores$
            - github.com/mqdup/mqdup/internal/stores/sqltext
            - github.com/mqdup/mqdup/internal/stores/sqlstore
          deny:
            - {pkg: github.com/mqdup/mqdup/, desc: a driver knows no other driver and no higher layer}
        environment:
          files: ["**/internal/environment/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/mqdup/mqdup/inject
            - github.com/mqdup/mqdup/scenarios$
            - github.com/mqdup/mqdup/verify
            - github.com/mqdup/mqdup/internal/protocol$
            - github.com/mqdup/mqdup/internal/history$
            - github.com/mqdup/mqdup/internal/brokers$
            - github.com/mqdup/mqdup/internal/stores$
            - github.com/mqdup/mqdup/internal/launch$
            - github.com/mqdup/mqdup/internal/proxy$
            - github.com/mqdup/mqdup/internal/resources
          deny:
            - {pkg: github.com/mqdup/mqdup/, desc: environment is below supervisor and trial}
        supervisor:
          files: ["**/internal/supervisor/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/mqdup/mqdup/scenarios$
            - github.com/mqdup/mqdup/internal/protocol$
            - github.com/mqdup/mqdup/internal/history$
            - github.com/mqdup/mqdup/internal/completion
            - github.com/mqdup/mqdup/internal/launch$
            - github.com/mqdup/mqdup/internal/proxy$
          deny:
            - {pkg: github.com/mqdup/mqdup/, desc: supervisor is below trial}
        trial:
          files: ["**/internal/trial/*.go", "!$test"]
          deny:
            - {pkg: github.com/mqdup/mqdup/internal/engine, desc: trial is below engine}
            - {pkg: github.com/mqdup/mqdup/internal/soak, desc: trial is below engine}
            - {pkg: github.com/mqdup/mqdup/internal/cli, desc: trial is below engine}
            - {pkg: github.com/mqdup/mqdup/internal/drivers, desc: trial is below engine}
        engine:
          files: ["**/internal/engine/*.go", "!$test"]
          deny:
            - {pkg: github.com/mqdup/mqdup/internal/soak, desc: engine is below soak}
            - {pkg: github.com/mqdup/mqdup/internal/cli, desc: engine is below soak}
        soak:
          files: ["**/internal/soak/*.go", "!$test"]
          deny:
            - {pkg: github.com/mqdup/mqdup/internal/cli, desc: faults and delivery tracking belong to trial}
            - {pkg: github.com/mqdup/mqdup/internal/proxy, desc: faults and delivery tracking belong to trial}
            - {pkg: github.com/mqdup/mqdup/internal/protocol, desc: faults and delivery tracking belong to trial}
            - {pkg: github.com/mqdup/mqdup/internal/breakpoint, desc: faults and delivery tracking belong to trial}
            - {pkg: github.com/mqdup/mqdup/internal/brokers, desc: faults and delivery tracking belong to trial}
        orchestration:
          files: ["**/internal/trial/*.go", "**/internal/engine/*.go", "**/internal/soak/*.go", "**/internal/cli/*.go", "!$test"]
          deny:
            - {pkg: github.com/mqdup/mqdup/internal/brokers/, desc: only package drivers names a type of server}
            - {pkg: github.com/mqdup/mqdup/internal/stores/, desc: only package drivers names a type of server}
        commands:
          files: ["**/cmd/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/mqdup/mqdup/inject
            - github.com/mqdup/mqdup/reports$
            - github.com/mqdup/mqdup/internal/cli
            - github.com/mqdup/mqdup/internal/soak
            - github.com/mqdup/mqdup/internal/launch$
          deny:
            - {pkg: github.com/mqdup/mqdup/, desc: a command passes its flags to package cli}
        consumers:
          files: ["**/examples/consumers/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/mqdup/mqdup/examples/consumers
          deny:
            - {pkg: github.com/mqdup/mqdup/, desc: a consumer knows nothing of mqdup}
formatters:
  enable: [goimports]
  settings:
    goimports:
      local-prefixes: [github.com/mqdup/mqdup]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0

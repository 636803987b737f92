version: "2"
run:
  build-tags: [infra, chaos]
linters:
  enable: [bodyclose, copyloopvar, depguard, errorlint, gocritic, intrange, misspell, nolintlint, revive, unconvert, unparam]
  settings:
    errcheck:
      exclude-functions:
        - (io.Closer).Close
        - (net.Conn).Close
        - os.RemoveAll
        - (*net/http.Server).Close
        - (*github.com/jackc/pgx/v5.Conn).Close
    depguard:
      # Imports point down: programs, engine, sinks, state, plain data.
      rules:
        library:
          files: ["**/pkg/**", "!$test"]
          deny: [{pkg: github.com/walrelay/walrelay/internal, desc: is only for the programs}]
        checker:
          files: ["**/test/chaos/**", "**/test/harness/**", "**/internal/testserver/**"]
          deny: [{pkg: github.com/walrelay/walrelay/pkg, desc: "must share no code with what checks it"}]
        below-engine:
          files: ["**/pkg/sinks/**", "**/pkg/state/**", "**/pkg/change/**", "**/pkg/internal/**"]
          deny: [{pkg: github.com/walrelay/walrelay/pkg/relay, desc: is a higher layer}]
        below-sinks:
          files: ["**/pkg/state/**", "**/pkg/change/**", "**/pkg/internal/**"]
          deny: [{pkg: github.com/walrelay/walrelay/pkg/sinks, desc: is a higher layer}]
  exclusions:
    rules:
      - linters: [revive]
        text: "exported method .*\\.(Write|String|Error|Unwrap) should have comment"
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/walrelay/walrelay]

name: mqdup
description: Prove that a RabbitMQ or Kafka consumer is idempotent, or merge the shards of such a run.
branding: {icon: repeat, color: blue}

inputs:
  command:
    description: run, soak or report.
    default: run
  files:
    description: Scenario files or directories; for report, result files. One per line; globs are expanded.
    required: true
  shard:
    description: The shard of the trials to run, as I/N.
    default: ""
  args:
    description: Additional flags, separated by whitespace, such as "--fault crash --fail-fast".
    default: ""
  out:
    description: The output directory for the reports.
    default: mqdup-out
  artifact:
    description: The name under which the reports are uploaded, unique in the workflow run. Empty uploads nothing.
    default: mqdup-report
  setup-go:
    description: Install Go 1.27, which builds mqdup. Set to "false" to keep the job's own Go on PATH.
    default: "true"

outputs:
  status:
    description: The exit status. 0 is a pass, 1 a violation, 2 a setup error, 3 inconclusive.
    value: ${{ steps.mqdup.outputs.status }}

runs:
  using: composite
  steps:
    - if: inputs.setup-go == 'true'
      uses: actions/setup-go@v7
      with:
        go-version-file: ${{ github.action_path }}/go.mod
        cache: false
    - name: Build mqdup
      shell: bash
      env:
        CGO_ENABLED: "0"
        GOTOOLCHAIN: auto
        VERSION: ${{ github.action_ref }}
      run: go build -C "$GITHUB_ACTION_PATH" -trimpath -ldflags "-X main.version=$VERSION" -o "$RUNNER_TEMP/mqdup/mqdup" ./cmd/mqdup
    # Inputs are passed as environment variables, so that the shell never evaluates them.
    - name: Run mqdup
      id: mqdup
      shell: bash
      env:
        COMMAND: ${{ inputs.command }}
        FILES: ${{ inputs.files }}
        SHARD: ${{ inputs.shard }}
        ARGS: ${{ inputs.args }}
        OUT: ${{ inputs.out }}
      run: |
        read -r -d '' -a flags <<<"$ARGS" || true
        files=()
        IFS=$'\n'
        for file in $FILES; do files+=("$file"); done
        status=0
        "$RUNNER_TEMP/mqdup/mqdup" "$COMMAND" --out "$OUT" ${SHARD:+"--shard=$SHARD"} "${flags[@]}" -- "${files[@]}" || status=$?
        echo "status=$status" >>"$GITHUB_OUTPUT"
        exit "$status"
    - if: always() && inputs.artifact != ''
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.artifact }}
        path: ${{ inputs.out }}
        overwrite: true

# Written by `opwheel generate` from build_matrix.yaml. Edit that file instead.
name: "wheels (pull request)"
on:
  pull_request:
  merge_group:
  push: {branches: ["main"]}
concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}
permissions: {}
defaults: {run: {shell: bash}}
# Without core.longpaths, git on Windows cannot check out a path of over 260 characters.
env: {GIT_CONFIG_COUNT: "1", GIT_CONFIG_KEY_0: core.longpaths, GIT_CONFIG_VALUE_0: "true"}

jobs:
  plan:
    name: plan
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions: {contents: read}
    outputs:
      wave1: ${{ steps.plan.outputs.wave1 }}
      wave2: ${{ steps.plan.outputs.wave2 }}
      skipped: ${{ steps.plan.outputs.skipped }}
    steps:
      - &checkout
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {submodules: recursive, fetch-depth: 0, persist-credentials: false}
      - &setup-uv
        uses: astral-sh/setup-uv@1db35dd8eee11c5894872e0b383ae6c406cf738d # v10.4.0
        with: {version: "0.13.15", enable-cache: false, ignore-empty-workdir: true}
      - &install
        name: Install opwheel
        run: |
          uv venv --quiet --python 3.12 "$TOOL"
          uv pip install --quiet --python "$TOOL" --require-hashes --only-binary :all: -r .github/workflows/wheels-requirements.txt
          uv pip install --quiet --python "$TOOL" --no-deps --no-build-isolation "opwheel @ $SOURCE"
          mkdir "$TOOL-on-path" && cp "$TOOL"/*/opwheel* "$TOOL-on-path" && echo "$TOOL-on-path" >> "$GITHUB_PATH"
        env: {SOURCE: ".", TOOL: "${{ runner.temp }}/opwheel", UV_PROJECT: "${{ runner.temp }}"}
      - name: Check that the generated files are current
        run: opwheel generate --check
      - name: Plan
        id: plan
        run: opwheel ci plan-pr --out "$RUNNER_TEMP/plan"
        env: {GH_TOKEN: "${{ github.token }}"}
      - uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        if: ${{ !steps.plan.outputs.skipped }}
        with: {name: "plan", path: "${{ runner.temp }}/plan", if-no-files-found: error, overwrite: true, retention-days: 14}

  # Builds that can share kernels come in waves, each of which takes what the earlier ones compiled.
  build:
    name: build ${{ matrix.part }}
    needs: [plan]
    if: ${{ !cancelled() && needs.plan.result == 'success' && needs.plan.outputs.wave1 }}
    timeout-minutes: 360
    runs-on: ${{ fromJSON(format(matrix.runner, github.run_id, github.run_attempt, github.run_number, strategy.job-index)) }}
    strategy: {fail-fast: false, matrix: "${{ fromJSON(needs.plan.outputs.wave1) }}"}
    continue-on-error: ${{ matrix.optional }}
    permissions: {contents: read}
    env: {JOB: "${{ matrix.job }}"}
    steps: &build-steps
      - *checkout
      - *setup-uv
      - *install
      - uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with: {name: "plan", path: "${{ runner.temp }}/plan"}
      - uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: &cached |
            ${{ runner.temp }}/cache/.opwheel-cache
            ${{ runner.temp }}/cache/ccache
            ${{ runner.temp }}/cache/kernels
          key: wheels-${{ matrix.part }}-at-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: wheels-${{ matrix.part }}-at-
      # What earlier waves compiled, and an earlier attempt of this job.
      - uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with: {pattern: "${{ matrix.takes }}", merge-multiple: true, path: "${{ runner.temp }}/compiled/this-run"}
      - name: Build, verify and smoke
        run: opwheel ci build "$PART" --plan "$RUNNER_TEMP/plan/plan.json" --dir "$RUNNER_TEMP/wheelhouse" --compiled "$RUNNER_TEMP/compiled"
        env: {PART: "${{ matrix.part }}", OPWHEEL_CACHE_DIR: "${{ runner.temp }}/cache"}
      - uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        if: ${{ !cancelled() }}
        with: {name: "compiled-${{ matrix.part }}", path: "${{ runner.temp }}/compiled/upload", if-no-files-found: ignore, overwrite: true, retention-days: 7, compression-level: 0}
      - uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        if: ${{ !cancelled() && matrix.part == matrix.job }}
        with: {name: "wheels-${{ matrix.job }}", path: "${{ runner.temp }}/wheelhouse/*.whl", if-no-files-found: ignore, overwrite: true, retention-days: 14, compression-level: 0}
      - uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        if: ${{ !cancelled() && matrix.part == matrix.job }}
        with: {name: "records-${{ matrix.job }}", path: "${{ runner.temp }}/wheelhouse/records", if-no-files-found: ignore, overwrite: true, retention-days: 14}
      - uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        if: ${{ failure() }}
        with: {name: "logs-${{ matrix.part }}", path: "${{ runner.temp }}/wheelhouse/logs", if-no-files-found: ignore, overwrite: true, retention-days: 14}
      - uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        if: ${{ !cancelled() && github.event_name == 'push' }}
        with: {path: *cached, key: "wheels-${{ matrix.part }}-at-${{ github.run_id }}-${{ github.run_attempt }}"}

  build-2:
    name: build ${{ matrix.part }}
    needs: [plan, build]
    if: ${{ !cancelled() && needs.plan.result == 'success' && needs.plan.outputs.wave2 }}
    timeout-minutes: 360
    runs-on: ${{ fromJSON(format(matrix.runner, github.run_id, github.run_attempt, github.run_number, strategy.job-index)) }}
    strategy: {fail-fast: false, matrix: "${{ fromJSON(needs.plan.outputs.wave2) }}"}
    continue-on-error: ${{ matrix.optional }}
    permissions: {contents: read}
    env: {JOB: "${{ matrix.job }}"}
    steps: *build-steps

  # The one check to require. It runs whatever happened, since GitHub counts a skipped check as passed.
  check:
    name: "wheels"
    if: always()
    needs: [plan, build, build-2]
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions: {contents: read}
    steps:
      - *checkout
      - *setup-uv
      - *install
      - uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with: {pattern: "plan", merge-multiple: true, path: "${{ runner.temp }}/plan"}
      - uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with: {pattern: "records-*", merge-multiple: true, path: "${{ runner.temp }}/wheelhouse/records"}
      - name: Summarize the run
        run: opwheel ci summary --plan "$RUNNER_TEMP/plan/plan.json" --dir "$RUNNER_TEMP/wheelhouse" --out "$RUNNER_TEMP/listing" --results "$RESULTS" --skipped "$SKIPPED"
        env: {RESULTS: "${{ join(needs.*.result, ' ') }}", SKIPPED: "${{ needs.plan.outputs.skipped }}"}
      - uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        if: ${{ !cancelled() }}
        with: {name: "listing", path: "${{ runner.temp }}/listing", if-no-files-found: ignore, overwrite: true, retention-days: 14}

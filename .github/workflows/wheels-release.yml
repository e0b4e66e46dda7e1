# Written by `opwheel generate` from build_matrix.yaml. Edit that file instead.
name: "wheels (release)"
on:
  push: {tags: ["linscan-v[0-9]*"]}
  workflow_dispatch:
    inputs:
      tag: {description: Leave it empty to rehearse a release of the branch. A tag's source is built on the branch's matrix}
      cells: {description: "Globs of the cells to add to its release, if they are missing", default: "*"}
concurrency:
  group: ${{ github.workflow }}-${{ inputs.tag || github.event_name == 'schedule' && 'nightly' || github.ref_name }}
  cancel-in-progress: false
permissions: {}
defaults: {run: {shell: bash}}
# Without core.longpaths, git on Windows cannot check out a path of over 260 characters.
env: {GIT_CONFIG_COUNT: "1", GIT_CONFIG_KEY_0: core.longpaths, GIT_CONFIG_VALUE_0: "true"}

jobs:
  plan:
    name: plan
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: read
      actions: read # to check the environments, and to find what earlier releases compiled
      pages: read # to check that it is set up
    outputs:
      wave1: ${{ steps.plan.outputs.wave1 }}
      wave2: ${{ steps.plan.outputs.wave2 }}
      tag: ${{ steps.plan.outputs.tag }}
      commit: ${{ steps.plan.outputs.commit }}
      mode: ${{ steps.plan.outputs.mode }}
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
      - name: Preflight and plan
        id: plan
        run: opwheel ci plan-release --mode "$MODE" --tag "$TAG" ${MANUAL:+--add "$CELLS"} --out "$RUNNER_TEMP/plan"
        env:
          TAG: ${{ inputs.tag || github.ref_name }}
          MODE: ${{ github.event_name == 'schedule' && 'nightly' || github.event_name == 'workflow_dispatch' && !inputs.tag && 'rehearsal' || 'release' }}
          MANUAL: ${{ inputs.tag }}
          CELLS: ${{ inputs.cells }}
          GH_TOKEN: ${{ github.token }}
      - uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        if: ${{ steps.plan.outputs.tag }}
        with: {name: "plan", path: "${{ runner.temp }}/plan", if-no-files-found: error, overwrite: true, retention-days: 90}

  # Each wave takes what the earlier ones compiled. No cache is restored, so nothing from a pull request reaches a release.
  build:
    name: build ${{ matrix.part }}
    needs: [plan]
    if: ${{ !cancelled() && needs.plan.result == 'success' && needs.plan.outputs.wave1 }}
    timeout-minutes: 360
    runs-on: ${{ fromJSON(format(matrix.runner, github.run_id, github.run_attempt, github.run_number, strategy.job-index)) }}
    strategy: {fail-fast: false, matrix: "${{ fromJSON(needs.plan.outputs.wave1) }}"}
    continue-on-error: ${{ matrix.optional }}
    permissions:
      contents: read
      actions: read # to download what an earlier release compiled
    env: {JOB: "${{ matrix.job }}"}
    steps: &build-steps
      - *checkout
      - *setup-uv
      - *install
      - &checkout-tag
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        if: inputs.tag
        with: {ref: "${{ needs.plan.outputs.commit }}", submodules: recursive, fetch-depth: 0, persist-credentials: false}
      - &download-plan
        uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with: {name: "plan", path: "${{ runner.temp }}/plan"}
      - name: Download published wheels
        if: needs.plan.outputs.mode == 'release'
        run: opwheel ci reuse "$JOB" --tag "$TAG" --plan "$RUNNER_TEMP/plan/plan.json" --dir "$RUNNER_TEMP/wheelhouse"
        env: {TAG: "${{ needs.plan.outputs.tag }}", GH_TOKEN: "${{ github.token }}"}
      # What earlier waves compiled, and an earlier attempt of this job.
      - uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with: {pattern: "${{ matrix.takes }}", merge-multiple: true, path: "${{ runner.temp }}/compiled/this-run"}
      - uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        if: matrix.earlier_run
        continue-on-error: true # it may have expired since the plan was made
        with: {pattern: "${{ matrix.earlier }}", merge-multiple: true, path: "${{ runner.temp }}/compiled/earlier-run", run-id: "${{ matrix.earlier_run }}", github-token: "${{ github.token }}"}
      - name: Build, verify and smoke
        run: opwheel ci build "$PART" --plan "$RUNNER_TEMP/plan/plan.json" --dir "$RUNNER_TEMP/wheelhouse" --compiled "$RUNNER_TEMP/compiled"
        env: {PART: "${{ matrix.part }}", OPWHEEL_CACHE_DIR: "${{ runner.temp }}/cache"}
      - uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        if: ${{ !cancelled() }}
        with: {name: "compiled-${{ matrix.part }}", path: "${{ runner.temp }}/compiled/upload", if-no-files-found: ignore, overwrite: true, retention-days: 90, compression-level: 0}
      - uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        if: ${{ !cancelled() && matrix.part == matrix.job }}
        with: {name: "wheels-${{ matrix.job }}", path: "${{ runner.temp }}/wheelhouse/*.whl", if-no-files-found: ignore, overwrite: true, retention-days: 30, compression-level: 0}
      - uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        if: ${{ !cancelled() && matrix.part == matrix.job }}
        with: {name: "records-${{ matrix.job }}", path: "${{ runner.temp }}/wheelhouse/records", if-no-files-found: ignore, overwrite: true, retention-days: 30}
      - uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        if: ${{ failure() }}
        with: {name: "logs-${{ matrix.part }}", path: "${{ runner.temp }}/wheelhouse/logs", if-no-files-found: ignore, overwrite: true, retention-days: 30}

  build-2:
    name: build ${{ matrix.part }}
    needs: [plan, build]
    if: ${{ !cancelled() && needs.plan.result == 'success' && needs.plan.outputs.wave2 }}
    timeout-minutes: 360
    runs-on: ${{ fromJSON(format(matrix.runner, github.run_id, github.run_attempt, github.run_number, strategy.job-index)) }}
    strategy: {fail-fast: false, matrix: "${{ fromJSON(needs.plan.outputs.wave2) }}"}
    continue-on-error: ${{ matrix.optional }}
    permissions:
      contents: read
      actions: read # to download what an earlier release compiled
    env: {JOB: "${{ matrix.job }}"}
    steps: *build-steps

  gate: # it also runs after a failure, to say which cells stop the release
    name: gate
    needs: [plan, build, build-2]
    if: ${{ !cancelled() && needs.plan.result == 'success' && needs.plan.outputs.wave1 }}
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    permissions:
      contents: read
      actions: read # to download the wheels a few at a time, as the disk may not hold them all
    outputs:
      attest: ${{ steps.gate.outputs.attest }}
    steps:
      - *checkout
      - *setup-uv
      - *install
      - *checkout-tag
      - *download-plan
      - &download-records
        uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with: {pattern: "records-*", merge-multiple: true, path: "${{ runner.temp }}/wheelhouse/records"}
      - name: Check the release
        id: gate
        run: opwheel ci gate --tag "$TAG" --plan "$RUNNER_TEMP/plan/plan.json" --dir "$RUNNER_TEMP/wheelhouse" --run "$GITHUB_RUN_ID" --out "$RUNNER_TEMP/gate" --results "$RESULTS" --sdist "$RUNNER_TEMP/sdist"
        env: {TAG: "${{ needs.plan.outputs.tag }}", GH_TOKEN: "${{ github.token }}", RESULTS: "${{ join(needs.*.result, ' ') }}"}
      - uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        with: {name: "listing", path: "${{ runner.temp }}/gate/listing", if-no-files-found: error, overwrite: true, retention-days: 30}

  publish: # no job from here on runs any of the package's code. A rehearsal leaves a draft
    name: publish
    needs: [plan, gate]
    if: ${{ !cancelled() && !contains(needs.*.result, 'failure') && !contains(needs.*.result, 'cancelled') && needs.gate.result == 'success' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 360
    environment: ${{ needs.plan.outputs.mode }}
    permissions:
      contents: write # to create the release
      actions: read # to download the wheels
      attestations: write # to store the attestation
      id-token: write # to prove to others which run this is
    steps:
      - *checkout
      - *setup-uv
      - *install
      - *download-plan
      - *download-records
      - uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with: {name: "listing", path: "${{ runner.temp }}/listing"}
      - uses: actions/attest@1e69f48acb82d1966a394da916b4c1698aa569d6 # v4.2.2
        if: needs.gate.outputs.attest
        with: {subject-checksums: "${{ runner.temp }}/listing/SHA256SUMS"}
      - name: Publish
        run: opwheel publish --tag "$TAG" --plan "$RUNNER_TEMP/plan/plan.json" --dir "$RUNNER_TEMP/wheelhouse" --run "$GITHUB_RUN_ID" --commit "$COMMIT"
        env: {TAG: "${{ needs.plan.outputs.tag }}", GH_TOKEN: "${{ github.token }}", COMMIT: "${{ needs.plan.outputs.commit }}"}

  site: # a manual run that finds nothing to add still writes it again
    name: site
    needs: [plan, publish]
    if: ${{ !cancelled() && needs.plan.outputs.tag && needs.plan.outputs.mode != 'rehearsal' && (needs.publish.result == 'success' || !needs.plan.outputs.wave1) }}
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    concurrency: {group: github-pages, cancel-in-progress: false}
    environment: {name: github-pages, url: "${{ steps.site.outputs.url }}"}
    permissions:
      contents: read
      pages: write # to deploy
      id-token: write # to prove where the deployment comes from
    steps:
      - *checkout
      - *setup-uv
      - *install
      - name: Write the site
        id: site
        run: opwheel ci site --out "$RUNNER_TEMP/site"
        env: {GH_TOKEN: "${{ github.token }}"}
      - uses: actions/upload-pages-artifact@fc324d3547104276b827a68afc52ff2a11cc49c9 # v5.0.0
        id: upload
        with: {name: "github-pages-${{ github.run_attempt }}", path: "${{ runner.temp }}/site"}
      - uses: actions/deploy-pages@cd2ce8fcbc39b97be8ca5fce6e763baed58fa128 # v5.0.0
        if: ${{ !steps.site.outputs.other_name }}
        with: {artifact_name: "github-pages-${{ github.run_attempt }}"}
      - name: Redeploy this commit
        if: steps.site.outputs.other_name
        run: opwheel ci deploy --artifact "$ARTIFACT" --name "$NAME"
        env: {ARTIFACT: "${{ steps.upload.outputs.artifact_id }}", NAME: "${{ steps.site.outputs.other_name }}", GH_TOKEN: "${{ github.token }}"}
      - name: Check the deployed site
        run: opwheel ci served "$URL" --site "$RUNNER_TEMP/site"
        env: {URL: "${{ steps.site.outputs.url }}"}

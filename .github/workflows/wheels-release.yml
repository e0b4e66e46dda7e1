# Written by `opwheel generate` from build_matrix.yaml. Edit that file instead.
name: "wheels (release)"

on:
  push:
    tags: ["v[0-9]*"]
  workflow_dispatch:
    inputs:
      tag:
        description: The tag whose source is built, on the matrix of the branch chosen above
        required: true
      cells:
        description: Globs of the cells to add to its release, if they are missing
        default: "*"

concurrency:
  group: ${{ github.workflow }}-${{ inputs.tag || github.ref_name }}
  cancel-in-progress: false

permissions: {}

defaults:
  run:
    shell: bash

env:
  OPWHEEL_SOURCE: "."

jobs:
  plan:
    name: plan
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: read
    outputs:
      builds: ${{ steps.plan.outputs.builds }}
      wave1: ${{ steps.plan.outputs.wave1 }}
      wave2: ${{ steps.plan.outputs.wave2 }}
      wave3: ${{ steps.plan.outputs.wave3 }}
      gpu: ${{ steps.plan.outputs.gpu }}
      tag: ${{ steps.plan.outputs.tag }}
      commit: ${{ steps.plan.outputs.commit }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          submodules: recursive
          fetch-depth: 0
          persist-credentials: false
      - uses: astral-sh/setup-uv@1db35dd8eee11c5894872e0b383ae6c406cf738d # v10.4.0
        with:
          enable-cache: false
          ignore-empty-workdir: true
          tool-dir: ${{ runner.temp }}/tools
          tool-bin-dir: ${{ runner.temp }}/bin
      - name: Install opwheel
        run: uv tool install --python 3.12 "opwheel @ $OPWHEEL_SOURCE"
      - name: Plan
        id: plan
        run: |
          opwheel ci plan-release --tag "$TAG" ${MANUAL:+--add "$CELLS"} --out "$RUNNER_TEMP/plan"
        env:
          TAG: ${{ inputs.tag || github.ref_name }}
          MANUAL: ${{ inputs.tag }}
          CELLS: ${{ inputs.cells }}
          GH_TOKEN: ${{ github.token }}
      - uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        with:
          name: plan
          path: ${{ runner.temp }}/plan
          if-no-files-found: error
          overwrite: true

  # Builds that can share kernels come in waves, each of which takes what the earlier ones compiled.
  # No cache is restored here, so nothing that a pull request wrote can reach a release.
  build:
    name: build ${{ matrix.part }}
    needs: [plan]
    if: ${{ !cancelled() && needs.plan.result == 'success' && needs.plan.outputs.wave1 }}
    timeout-minutes: 360
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.wave1) }}
    continue-on-error: ${{ matrix.optional }}
    permissions:
      contents: read
    env:
      JOB: ${{ matrix.job }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          submodules: recursive
          fetch-depth: 0
          persist-credentials: false
      - uses: astral-sh/setup-uv@1db35dd8eee11c5894872e0b383ae6c406cf738d # v10.4.0
        with:
          enable-cache: false
          ignore-empty-workdir: true
          tool-dir: ${{ runner.temp }}/tools
          tool-bin-dir: ${{ runner.temp }}/bin
      - name: Install opwheel
        run: uv tool install --python 3.12 "opwheel @ $OPWHEEL_SOURCE"
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        if: inputs.tag
        with:
          ref: ${{ needs.plan.outputs.commit }}
          submodules: recursive
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with:
          name: plan
          path: ${{ runner.temp }}/plan
      - name: Take the published wheels that serve new cells
        if: inputs.tag
        run: opwheel ci reuse "$JOB" --tag "$TAG" --plan "$RUNNER_TEMP/plan/plan.json" --dir "$RUNNER_TEMP/wheelhouse"
        env:
          TAG: ${{ needs.plan.outputs.tag }}
          GH_TOKEN: ${{ github.token }}
      # What earlier waves compiled, and an earlier attempt of this job.
      - uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with:
          pattern: ${{ matrix.takes }}
          merge-multiple: true
          path: ${{ runner.temp }}/compiled/taken
      - name: Build, verify and smoke
        run: >-
          opwheel ci build "$PART" --plan "$RUNNER_TEMP/plan/plan.json" --dir "$RUNNER_TEMP/wheelhouse"
          --compiled "$RUNNER_TEMP/compiled"
        env:
          PART: ${{ matrix.part }}
          OPWHEEL_CACHE_DIR: ${{ runner.temp }}/cache
      - uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        if: ${{ !cancelled() }}
        with:
          name: compiled-${{ matrix.part }}
          path: ${{ runner.temp }}/compiled/given
          if-no-files-found: ignore
          overwrite: true
          compression-level: 0
          retention-days: 7
      - uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        if: ${{ !cancelled() && matrix.part == matrix.job }}
        with:
          name: wheels-${{ matrix.job }}
          path: ${{ runner.temp }}/wheelhouse/*.whl
          if-no-files-found: ignore
          overwrite: true
          compression-level: 0
      - uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        if: ${{ !cancelled() && matrix.part == matrix.job }}
        with:
          name: records-${{ matrix.job }}
          path: ${{ runner.temp }}/wheelhouse/records
          if-no-files-found: ignore
          overwrite: true
      - uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        if: ${{ failure() }}
        with:
          name: logs-${{ matrix.part }}
          path: ${{ runner.temp }}/wheelhouse/logs
          if-no-files-found: ignore
          overwrite: true

  build-2:
    name: build ${{ matrix.part }}
    needs: [plan, build]
    if: ${{ !cancelled() && needs.plan.result == 'success' && needs.plan.outputs.wave2 }}
    timeout-minutes: 360
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.wave2) }}
    continue-on-error: ${{ matrix.optional }}
    permissions:
      contents: read
    env:
      JOB: ${{ matrix.job }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          submodules: recursive
          fetch-depth: 0
          persist-credentials: false
      - uses: astral-sh/setup-uv@1db35dd8eee11c5894872e0b383ae6c406cf738d # v10.4.0
        with:
          enable-cache: false
          ignore-empty-workdir: true
          tool-dir: ${{ runner.temp }}/tools
          tool-bin-dir: ${{ runner.temp }}/bin
      - name: Install opwheel
        run: uv tool install --python 3.12 "opwheel @ $OPWHEEL_SOURCE"
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        if: inputs.tag
        with:
          ref: ${{ needs.plan.outputs.commit }}
          submodules: recursive
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with:
          name: plan
          path: ${{ runner.temp }}/plan
      - name: Take the published wheels that serve new cells
        if: inputs.tag
        run: opwheel ci reuse "$JOB" --tag "$TAG" --plan "$RUNNER_TEMP/plan/plan.json" --dir "$RUNNER_TEMP/wheelhouse"
        env:
          TAG: ${{ needs.plan.outputs.tag }}
          GH_TOKEN: ${{ github.token }}
      # What earlier waves compiled, and an earlier attempt of this job.
      - uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with:
          pattern: ${{ matrix.takes }}
          merge-multiple: true
          path: ${{ runner.temp }}/compiled/taken
      - name: Build, verify and smoke
        run: >-
          opwheel ci build "$PART" --plan "$RUNNER_TEMP/plan/plan.json" --dir "$RUNNER_TEMP/wheelhouse"
          --compiled "$RUNNER_TEMP/compiled"
        env:
          PART: ${{ matrix.part }}
          OPWHEEL_CACHE_DIR: ${{ runner.temp }}/cache
      - uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        if: ${{ !cancelled() }}
        with:
          name: compiled-${{ matrix.part }}
          path: ${{ runner.temp }}/compiled/given
          if-no-files-found: ignore
          overwrite: true
          compression-level: 0
          retention-days: 7
      - uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        if: ${{ !cancelled() && matrix.part == matrix.job }}
        with:
          name: wheels-${{ matrix.job }}
          path: ${{ runner.temp }}/wheelhouse/*.whl
          if-no-files-found: ignore
          overwrite: true
          compression-level: 0
      - uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        if: ${{ !cancelled() && matrix.part == matrix.job }}
        with:
          name: records-${{ matrix.job }}
          path: ${{ runner.temp }}/wheelhouse/records
          if-no-files-found: ignore
          overwrite: true
      - uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        if: ${{ failure() }}
        with:
          name: logs-${{ matrix.part }}
          path: ${{ runner.temp }}/wheelhouse/logs
          if-no-files-found: ignore
          overwrite: true

  build-3:
    name: build ${{ matrix.part }}
    needs: [plan, build, build-2]
    if: ${{ !cancelled() && needs.plan.result == 'success' && needs.plan.outputs.wave3 }}
    timeout-minutes: 360
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.wave3) }}
    continue-on-error: ${{ matrix.optional }}
    permissions:
      contents: read
    env:
      JOB: ${{ matrix.job }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          submodules: recursive
          fetch-depth: 0
          persist-credentials: false
      - uses: astral-sh/setup-uv@1db35dd8eee11c5894872e0b383ae6c406cf738d # v10.4.0
        with:
          enable-cache: false
          ignore-empty-workdir: true
          tool-dir: ${{ runner.temp }}/tools
          tool-bin-dir: ${{ runner.temp }}/bin
      - name: Install opwheel
        run: uv tool install --python 3.12 "opwheel @ $OPWHEEL_SOURCE"
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        if: inputs.tag
        with:
          ref: ${{ needs.plan.outputs.commit }}
          submodules: recursive
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with:
          name: plan
          path: ${{ runner.temp }}/plan
      - name: Take the published wheels that serve new cells
        if: inputs.tag
        run: opwheel ci reuse "$JOB" --tag "$TAG" --plan "$RUNNER_TEMP/plan/plan.json" --dir "$RUNNER_TEMP/wheelhouse"
        env:
          TAG: ${{ needs.plan.outputs.tag }}
          GH_TOKEN: ${{ github.token }}
      # What earlier waves compiled, and an earlier attempt of this job.
      - uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with:
          pattern: ${{ matrix.takes }}
          merge-multiple: true
          path: ${{ runner.temp }}/compiled/taken
      - name: Build, verify and smoke
        run: >-
          opwheel ci build "$PART" --plan "$RUNNER_TEMP/plan/plan.json" --dir "$RUNNER_TEMP/wheelhouse"
          --compiled "$RUNNER_TEMP/compiled"
        env:
          PART: ${{ matrix.part }}
          OPWHEEL_CACHE_DIR: ${{ runner.temp }}/cache
      - uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        if: ${{ !cancelled() }}
        with:
          name: compiled-${{ matrix.part }}
          path: ${{ runner.temp }}/compiled/given
          if-no-files-found: ignore
          overwrite: true
          compression-level: 0
          retention-days: 7
      - uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        if: ${{ !cancelled() && matrix.part == matrix.job }}
        with:
          name: wheels-${{ matrix.job }}
          path: ${{ runner.temp }}/wheelhouse/*.whl
          if-no-files-found: ignore
          overwrite: true
          compression-level: 0
      - uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        if: ${{ !cancelled() && matrix.part == matrix.job }}
        with:
          name: records-${{ matrix.job }}
          path: ${{ runner.temp }}/wheelhouse/records
          if-no-files-found: ignore
          overwrite: true
      - uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        if: ${{ failure() }}
        with:
          name: logs-${{ matrix.part }}
          path: ${{ runner.temp }}/wheelhouse/logs
          if-no-files-found: ignore
          overwrite: true

  # It runs for the CUDA builds that one of the matrix's ci.gpu_runners takes.
  gpu:
    name: gpu ${{ matrix.job }}
    needs: [plan, build, build-2, build-3]
    if: ${{ !cancelled() && !contains(needs.*.result, 'failure') && !contains(needs.*.result, 'cancelled') && needs.plan.outputs.gpu }}
    timeout-minutes: 360
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.gpu) }}
    continue-on-error: ${{ matrix.optional }}
    permissions:
      contents: read
    env:
      JOB: ${{ matrix.job }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          submodules: recursive
          fetch-depth: 0
          persist-credentials: false
      - uses: astral-sh/setup-uv@1db35dd8eee11c5894872e0b383ae6c406cf738d # v10.4.0
        with:
          enable-cache: false
          ignore-empty-workdir: true
          tool-dir: ${{ runner.temp }}/tools
          tool-bin-dir: ${{ runner.temp }}/bin
      - name: Install opwheel
        run: uv tool install --python 3.12 "opwheel @ $OPWHEEL_SOURCE"
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        if: inputs.tag
        with:
          ref: ${{ needs.plan.outputs.commit }}
          submodules: recursive
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with:
          name: plan
          path: ${{ runner.temp }}/plan
      - uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with:
          pattern: wheels-${{ matrix.job }}
          merge-multiple: true
          path: ${{ runner.temp }}/wheelhouse
      - uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with:
          pattern: records-${{ matrix.job }}
          merge-multiple: true
          path: ${{ runner.temp }}/wheelhouse/records
      - name: Run the kernels
        run: opwheel ci gpu "$JOB" --plan "$RUNNER_TEMP/plan/plan.json" --dir "$RUNNER_TEMP/wheelhouse"
        env:
          OPWHEEL_CACHE_DIR: ${{ runner.temp }}/cache
      - uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        if: ${{ !cancelled() }}
        with:
          name: gpu-records-${{ matrix.job }}
          path: ${{ runner.temp }}/wheelhouse/records
          if-no-files-found: ignore
          overwrite: true

  # It also runs after a failure, to say which cells stop the release.
  gate:
    name: gate
    needs: [plan, build, build-2, build-3, gpu]
    if: ${{ !cancelled() && needs.plan.result == 'success' && needs.plan.outputs.builds }}
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    permissions:
      contents: read
      actions: read # to take the wheels a few at a time, as the disk may not hold them all
    outputs:
      attest: ${{ steps.gate.outputs.attest }}
      pypi: ${{ steps.gate.outputs.pypi }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          submodules: recursive
          fetch-depth: 0
          persist-credentials: false
      - uses: astral-sh/setup-uv@1db35dd8eee11c5894872e0b383ae6c406cf738d # v10.4.0
        with:
          enable-cache: false
          ignore-empty-workdir: true
          tool-dir: ${{ runner.temp }}/tools
          tool-bin-dir: ${{ runner.temp }}/bin
      - name: Install opwheel
        run: uv tool install --python 3.12 "opwheel @ $OPWHEEL_SOURCE"
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        if: inputs.tag
        with:
          ref: ${{ needs.plan.outputs.commit }}
          submodules: recursive
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with:
          name: plan
          path: ${{ runner.temp }}/plan
      - uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with:
          pattern: records-*
          merge-multiple: true
          path: ${{ runner.temp }}/wheelhouse/records
      # These replace the records of the builds that a GPU has tried since.
      - uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with:
          pattern: gpu-records-*
          merge-multiple: true
          path: ${{ runner.temp }}/wheelhouse/records
      - name: Check the release
        id: gate
        run: >-
          opwheel ci gate --tag "$TAG" --plan "$RUNNER_TEMP/plan/plan.json" --dir "$RUNNER_TEMP/wheelhouse"
          --run "$GITHUB_RUN_ID" --out "$RUNNER_TEMP/gate" --results "$RESULTS"
        env:
          TAG: ${{ needs.plan.outputs.tag }}
          RESULTS: ${{ join(needs.*.result, ' ') }}
          GH_TOKEN: ${{ github.token }}
      - uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        with:
          name: listing
          path: ${{ runner.temp }}/gate/listing
          if-no-files-found: error
          overwrite: true
      - uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        if: ${{ steps.gate.outputs.pypi }}
        with:
          name: pypi
          path: ${{ runner.temp }}/gate/pypi
          if-no-files-found: error
          overwrite: true

  # The only job that may write to the repository. It runs none of the package's code.
  publish:
    name: publish
    needs: [plan, gate]
    if: ${{ !cancelled() && needs.gate.result == 'success' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 360
    environment: release
    permissions:
      contents: write # to create the release
      actions: read # to take the wheels
      id-token: write # to sign the attestation
      attestations: write # to store it
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          submodules: recursive
          fetch-depth: 0
          persist-credentials: false
      - uses: astral-sh/setup-uv@1db35dd8eee11c5894872e0b383ae6c406cf738d # v10.4.0
        with:
          enable-cache: false
          ignore-empty-workdir: true
          tool-dir: ${{ runner.temp }}/tools
          tool-bin-dir: ${{ runner.temp }}/bin
      - name: Install opwheel
        run: uv tool install --python 3.12 "opwheel @ $OPWHEEL_SOURCE"
      - uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with:
          name: plan
          path: ${{ runner.temp }}/plan
      - uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with:
          pattern: records-*
          merge-multiple: true
          path: ${{ runner.temp }}/wheelhouse/records
      # These replace the records of the builds that a GPU has tried since.
      - uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with:
          pattern: gpu-records-*
          merge-multiple: true
          path: ${{ runner.temp }}/wheelhouse/records
      - uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with:
          name: listing
          path: ${{ runner.temp }}/listing
      - uses: actions/attest@1e69f48acb82d1966a394da916b4c1698aa569d6 # v4.2.2
        if: needs.gate.outputs.attest
        with:
          subject-checksums: ${{ runner.temp }}/listing/SHA256SUMS
      - name: Publish
        run: >-
          opwheel publish --tag "$TAG" --plan "$RUNNER_TEMP/plan/plan.json" --dir "$RUNNER_TEMP/wheelhouse"
          --run "$GITHUB_RUN_ID" --commit "$COMMIT"
        env:
          TAG: ${{ needs.plan.outputs.tag }}
          COMMIT: ${{ needs.plan.outputs.commit }}
          GH_TOKEN: ${{ github.token }}

  # A manual run that finds nothing to add still writes the site again.
  site:
    name: site
    needs: [plan, publish]
    if: ${{ !cancelled() && needs.plan.result == 'success' && (needs.publish.result == 'success' || !needs.plan.outputs.builds) }}
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    concurrency:
      group: github-pages
      cancel-in-progress: false
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    permissions:
      contents: read
      pages: write # to deploy
      id-token: write # to prove where the deployment comes from
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          submodules: recursive
          fetch-depth: 0
          persist-credentials: false
      - uses: astral-sh/setup-uv@1db35dd8eee11c5894872e0b383ae6c406cf738d # v10.4.0
        with:
          enable-cache: false
          ignore-empty-workdir: true
          tool-dir: ${{ runner.temp }}/tools
          tool-bin-dir: ${{ runner.temp }}/bin
      - name: Install opwheel
        run: uv tool install --python 3.12 "opwheel @ $OPWHEEL_SOURCE"
      - name: Write the site
        run: |
          opwheel index --repo "$GITHUB_REPOSITORY" --out "$RUNNER_TEMP/site"
        env:
          GH_TOKEN: ${{ github.token }}
      - uses: actions/upload-pages-artifact@fc324d3547104276b827a68afc52ff2a11cc49c9 # v5.0.0
        with:
          name: github-pages-${{ github.run_attempt }}
          path: ${{ runner.temp }}/site
      - uses: actions/deploy-pages@cd2ce8fcbc39b97be8ca5fce6e763baed58fa128 # v5.0.0
        id: deploy
        with:
          artifact_name: github-pages-${{ github.run_attempt }}
      - name: Check that it is served
        run: opwheel ci served "$URL" --site "$RUNNER_TEMP/site"
        env:
          URL: ${{ steps.deploy.outputs.page_url }}

  pypi:
    name: pypi
    needs: [gate, publish]
    if: ${{ !cancelled() && needs.publish.result == 'success' && needs.gate.outputs.pypi }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    environment: pypi
    permissions:
      id-token: write # for trusted publishing
    steps:
      # This action runs in a container, which sees only the workspace.
      - uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with:
          name: pypi
          path: dist
      - uses: pypa/gh-action-pypi-publish@7245906fb61fa33a13554f9d5fb856fe61758086 # v1.14.3
        with:
          skip-existing: true

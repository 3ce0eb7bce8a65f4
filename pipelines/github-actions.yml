# Copy to .github/workflows/upgrade.yml, beside a plan.yaml. docs/ci.md says what it needs.
name: upgrade

on:
  pull_request:
    paths: [plan.yaml]
  push:
    branches: [main]
    paths: [plan.yaml]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  dry-run:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v4
      - name: Check the plan against the cluster
        run: kupgrade apply plan.yaml --dry-run

  apply:
    # Runs even if the dry run found a blocker, so that a retry can complete an unfinished node. `apply` repeats the checks.
    if: ${{ !cancelled() && github.event_name == 'push' }}
    needs: dry-run
    runs-on: self-hosted
    # Add required reviewers to this environment, so that the upgrade waits for approval.
    environment: production
    concurrency: upgrade
    timeout-minutes: 360
    steps:
      - uses: actions/checkout@v4
      # "Re-run failed jobs" resumes, on any runner. With `exec`, a cancellation reaches kupgrade itself.
      - name: Upgrade
        run: exec kupgrade apply plan.yaml --yes --deadline 5h
      - name: Report
        if: always() && hashFiles('plan.yaml.checkpoint') != ''
        run: |
          kupgrade report plan.yaml >> "$GITHUB_STEP_SUMMARY"
          kupgrade report plan.yaml --format html > report.html
      - uses: actions/upload-artifact@v4
        if: always() && hashFiles('report.html') != ''
        with:
          name: report-${{ github.run_attempt }}
          path: report.html

# yaml-language-server: $schema=plan.schema.json
# Conformance tests before anything changes, and again once everything is verified.
# If the first tests fail, the run stops with nothing changed. If the last tests fail, kupgrade exits 1,
# and the same command runs them again.
#
# Run against: the lab, with other commands as the two hooks. Not against Sonobuoy.
version: 1.33.4
controlPlane: [cp1, cp2, cp3]
workers: [w1, w2, w3]
hooks:
  before: &conformance
    timeout: 3h
    run: |
      set -e
      sonobuoy delete --wait
      sonobuoy run --mode non-disruptive-conformance --wait
      sonobuoy results "$(sonobuoy retrieve)" --plugin e2e | tee /dev/stderr | grep -q '^Status: passed'
      sonobuoy delete --wait
  after: *conformance

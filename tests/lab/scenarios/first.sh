# shellcheck shell=bash
# The shortest real upgrade: the smallest plan, on one control plane and two workers.
# lab: 1 2

plan <<'YAML'
version: 1.33.4
controlPlane: [cp1]
workers: [w1, w2]
YAML
judged 1.33.4 -- apply

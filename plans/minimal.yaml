# yaml-language-server: $schema=plan.schema.json
# The smallest plan. Each name is a Node's name, and also the machine's SSH host.
# Run against: the lab, with these names.
version: 1.33.4
controlPlane: [cp1, cp2, cp3]
workers: [w1, w2, w3]

# yaml-language-server: $schema=plan.schema.json
# Rook Ceph: no storage node is drained until every placement group is clean, and Ceph does not start
# rebalancing while a node is down for a few minutes. The disks stay with their machines.
#
# Run against: `kupgrade validate` only. Not against Ceph.
version: 1.33.4
controlPlane: [cp1, cp2, cp3]
workers:
  - pool: storage
    selector: example.com/storage=ceph
    strategy: in-place
    hooks:
      gate:
        run: kubectl -n rook-ceph exec deploy/rook-ceph-tools -- ceph health | tee /dev/stderr | grep -q HEALTH_OK
        timeout: 4h
      beforeDrain: kubectl -n rook-ceph exec deploy/rook-ceph-tools -- ceph osd set noout
      afterNode: kubectl -n rook-ceph exec deploy/rook-ceph-tools -- ceph osd unset noout
  - pool: rest
    selector: "!example.com/storage"

# A ServiceAccount with all that kupgrade needs of the API. See docs/permissions.md.
apiVersion: v1
kind: ServiceAccount
metadata: { name: kupgrade, namespace: kube-system }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: kupgrade }
rules:
  - { apiGroups: [""], resources: [nodes], verbs: [get, list, watch, create, patch, delete] }
  - { apiGroups: [""], resources: [pods], verbs: [list, watch, delete] }
  - { apiGroups: [""], resources: [pods/eviction], verbs: [create] }
  - { apiGroups: [""], resources: [persistentvolumes], verbs: [list] }
  - { apiGroups: [""], resources: [services], verbs: [get] }
  - { apiGroups: ["admissionregistration.k8s.io"], resources: [validatingwebhookconfigurations], verbs: [list] }
  - { apiGroups: ["admissionregistration.k8s.io"], resources: [mutatingwebhookconfigurations], verbs: [list] }
  - { apiGroups: [""], resources: [namespaces], verbs: [get] }
  - { apiGroups: ["apps"], resources: [deployments], verbs: [list, watch] }
  - { apiGroups: ["apps"], resources: [statefulsets], verbs: [list, watch] }
  - { apiGroups: ["apps"], resources: [daemonsets], verbs: [list, watch] }
  - { apiGroups: ["apps"], resources: [replicasets], verbs: [list, watch] }
  - { apiGroups: ["policy"], resources: [poddisruptionbudgets], verbs: [list, watch] }
  - { apiGroups: ["storage.k8s.io"], resources: [csinodes], verbs: [get] }
  - { apiGroups: [""], resources: [events], verbs: [create] }
  # To find removed APIs in last-applied annotations. Helm's releases would need `list` on all Secrets too.
  - apiGroups: [admissionregistration.k8s.io, autoscaling, batch, discovery.k8s.io, flowcontrol.apiserver.k8s.io, networking.k8s.io, node.k8s.io, policy, storage.k8s.io]
    resources: [cronjobs, csistoragecapacities, endpointslices, flowschemas, horizontalpodautoscalers, ipaddresses, podsecuritypolicies,
      prioritylevelconfigurations, runtimeclasses, servicecidrs, validatingadmissionpolicies, validatingadmissionpolicybindings, volumeattributesclasses]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: kupgrade, namespace: kube-system }
rules:
  - { apiGroups: [""], resources: [configmaps], verbs: [get, list, create, update, delete, deletecollection] }
  - { apiGroups: [""], resources: [secrets], verbs: [create, deletecollection] }
  - { apiGroups: ["coordination.k8s.io"], resources: [leases], verbs: [get, create, update, patch, delete] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: kupgrade }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kupgrade }
subjects: [{ kind: ServiceAccount, name: kupgrade, namespace: kube-system }]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: kupgrade, namespace: kube-system }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: kupgrade }
subjects: [{ kind: ServiceAccount, name: kupgrade, namespace: kube-system }]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: kupgrade, namespace: kube-public }
rules:
  - { apiGroups: [""], resources: [configmaps], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: kupgrade, namespace: kube-public }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: kupgrade }
subjects: [{ kind: ServiceAccount, name: kupgrade, namespace: kube-system }]

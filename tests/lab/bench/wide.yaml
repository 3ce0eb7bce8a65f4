# The lab's workloads, with enough replicas, and room in their budgets, for three of six nodes to be out.
apiVersion: apps/v1
kind: Deployment
metadata: { name: web, namespace: shop }
spec: { replicas: 6 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: web, namespace: shop }
spec: { maxUnavailable: 50% }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: slow, namespace: shop }
spec: { replicas: 6 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: slow, namespace: shop }
spec: { maxUnavailable: 50%, selector: { matchLabels: { app: slow } } }

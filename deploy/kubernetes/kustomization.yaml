apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - statefulset.yaml
  - services.yaml
  - disruption-budget.yaml

images:
  - name: tidegate
    newName: registry.example.com/tidegate
    newTag: 0.1.0

configMapGenerator:
  - name: tidegate
    files: [tidegate.yaml]
    # Keeps the name, so that a change of rules is a reload and not a rollout.
    options: { disableNameSuffixHash: true }

# Apply after cpu.yaml or gpu.yaml. docs/operations/deployment.md shows how to fill the volume.
models:
  existingClaim: stapes-models
  offline: true
vllm:
  image: registry.example.org/vllm/vllm-openai:v0.32.0
networkPolicy:
  destinations: # replace with the site's addresses
    dns: {to: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}}]}
    kubernetesApi: {to: [{ipBlock: {cidr: 192.0.2.0/28}}]}
    database: {to: [{ipBlock: {cidr: 192.0.2.16/28}}]}
    audio: {to: [{ipBlock: {cidr: 192.0.2.32/28}}]}
    oidc: {to: [{ipBlock: {cidr: 192.0.2.48/28}}]}
    traces: {to: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]}

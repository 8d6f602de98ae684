apiVersion: keelson.dev/v1
kind: Cluster
kubernetesVersion: 1.34.3
nodes:
  - {name: n1, address: "2001:db8::11", role: control-plane}

apiVersion: keelson.dev/v1
kind: Cluster
name: prod
kubernetesVersion: v1.37.2
cloudProvider: external
api:
  endpoint: api.example.com:6443
  altNames: [203.0.113.7, "*.k8s.example.com"]
network:
  podCIDRs: [10.2.0.0/16, "fd00:10:2::/56"]
  interface: eth1
controlPlane:
  schedulable: false
nodes:
  - {name: n1, address: 192.0.2.11, role: control-plane, zone: a}
  - {name: 007, address: 192.0.2.12, ssh: {user: admin, port: 2222}}
components:
  kube-apiserver:
    extraArgs:
      - --profiling=true
      - --oidc-ca-file=/etc/keelson/oidc-ca.crt
      - --oidc-required-claim=price=$$5
      - --oidc-required-claim=node=$(NODE_NAME)
    extraVolumes:
      - {name: audit, hostPath: /var/log/audit, mountPath: /var/log/audit, pathType: DirectoryOrCreate}
    files:
      - path: /etc/keelson/oidc-ca.crt
        content: |
          the issuer's CA
      - {path: /etc/keelson/token, content: swordfish, secret: true}
    resources:
      limits: {cpu: 200m, memory: 2Gi}
  coredns:
    patches:
      - spec: {replicas: 3}
kubelet:
  maxPods: 200
  systemReserved: {cpu: 1}
  serializeImagePulls: false
images:
  registry: mirror.example.com/k8s

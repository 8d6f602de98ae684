apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: keelson-proxy
  namespace: kube-system
  labels: {k8s-app: keelson-proxy}
spec:
  selector:
    matchLabels: {k8s-app: keelson-proxy}
  template:
    metadata:
      labels: {k8s-app: keelson-proxy}
    spec:
      {{- template "pod"}}
      containers:
        - name: keelson-proxy
          image: {{quote .Images.Keelson}}
          command: [/keelson/baton, /usr/local/bin/proxy]
          args:
            - --hold=8s
          {{- template "container" "keelson-proxy"}}
          {{- template "unprivileged"}}
          resources:
            requests: {cpu: 25m, memory: 16Mi}
          volumeMounts:
            {{- template "mounts" "keelson-proxy"}}
            - {name: credentials, mountPath: /etc/kubernetes/pki/clients/keelson-proxy, readOnly: true}
      volumes:
        {{- template "baton-volume" .}}
        {{- template "volumes" "keelson-proxy"}}
        - name: credentials
          hostPath: {path: /etc/kubernetes/pki/clients/keelson-proxy, type: Directory}

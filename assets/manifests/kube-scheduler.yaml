apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kube-scheduler
  namespace: kube-system
  labels: {k8s-app: kube-scheduler, tier: control-plane}
spec:
  selector:
    matchLabels: {k8s-app: kube-scheduler}
  template:
    metadata:
      labels: {k8s-app: kube-scheduler, tier: control-plane}
    spec:
      {{- template "pod"}}
      {{- template "on-masters"}}
      containers:
        - name: kube-scheduler
          image: {{quote .Images.Scheduler}}
          command: [/keelson/baton, /usr/local/bin/kube-scheduler]
          args:
            - --kubeconfig=/etc/kubernetes/pki/clients/kube-scheduler/kubeconfig
            - --authentication-kubeconfig=/etc/kubernetes/pki/clients/kube-scheduler/kubeconfig
            - --authorization-kubeconfig=/etc/kubernetes/pki/clients/kube-scheduler/kubeconfig
            - --tls-cert-file=/etc/kubernetes/pki/clients/kube-scheduler/serving.pem
            - --tls-private-key-file=/etc/kubernetes/pki/clients/kube-scheduler/serving.pem
            - --bind-address=127.0.0.1
            - --profiling=false
            - --leader-elect=true
          {{- template "container" "kube-scheduler"}}
          {{- template "unprivileged"}}
          resources:
            requests: {cpu: 100m}
          volumeMounts:
            {{- template "mounts" "kube-scheduler"}}
            - {name: credentials, mountPath: /etc/kubernetes/pki/clients/kube-scheduler, readOnly: true}
      volumes:
        {{- template "baton-volume" .}}
        {{- template "volumes" "kube-scheduler"}}
        - name: credentials
          hostPath: {path: /etc/kubernetes/pki/clients/kube-scheduler, type: Directory}

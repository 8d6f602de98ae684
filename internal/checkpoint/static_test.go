package checkpoint_test

import (
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/internal/checkpoint"
)

var shopSources = checkpoint.Sources{
	Secrets: map[string]*corev1.Secret{
		"login":  {Data: map[string][]byte{"user": []byte("ann"), "password": []byte("pa$(user)")}},
		"binary": {Data: map[string][]byte{"key": {0xff}}},
	},
	ConfigMaps: map[string]*corev1.ConfigMap{
		"settings": {Data: map[string]string{"colour": "red"}, BinaryData: map[string][]byte{"logo": []byte("png")}},
	},
}

// shopPod returns the pod shop/web with a spec given as YAML.
func shopPod(t *testing.T, spec string) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{}
	pod.Namespace, pod.Name, pod.Labels = "shop", "web", map[string]string{"app": "web", "tier": "front"}
	if err := yaml.UnmarshalStrict([]byte(spec), &pod.Spec); err != nil {
		t.Fatal(err)
	}
	return pod
}

func convertSpec(t *testing.T, spec string) (checkpoint.Checkpoint, *corev1.Pod) {
	t.Helper()
	parent := shopPod(t, spec)
	made, err := checkpoint.Of(parent, shopSources)
	if err != nil {
		t.Fatal(err)
	}
	if !reflect.DeepEqual(parent, shopPod(t, spec)) {
		t.Error("the conversion changed the parent")
	}
	pod, err := made.Pod()
	if err != nil {
		t.Fatal(err)
	}
	return made, pod
}

func expectYAML(t *testing.T, got any, want string) {
	t.Helper()
	actual, _ := yaml.Marshal(got)
	var parsed any
	if err := yaml.Unmarshal([]byte(want), &parsed); err != nil {
		t.Fatal(err)
	}
	if expected, _ := yaml.Marshal(parsed); string(actual) != string(expected) {
		t.Errorf("got:\n%s\nwant:\n%s", actual, expected)
	}
}

func TestStaticPodRefersToNothing(t *testing.T) {
	_, pod := convertSpec(t, `
nodeName: n1
nodeSelector: {disk: ssd}
affinity: {nodeAffinity: {}}
schedulingGroup: {podGroupName: gang}
serviceAccountName: web
imagePullSecrets: [{name: registry}]
volumes: [{name: kube-api-access-x7k2p, projected: {sources: [{configMap: {name: kube-root-ca.crt}}]}}]
containers:
- name: main
  imagePullPolicy: Always
  ports: [{containerPort: 80, hostPort: 8080}]
  resources: {requests: {cpu: 2m, memory: 1Gi}, limits: {cpu: 5m, memory: 2Gi}}
  volumeMounts: [{name: kube-api-access-x7k2p, mountPath: /token}]`)
	expectYAML(t, pod.ObjectMeta, `{namespace: shop, name: web, annotations: {checkpointer.alpha.coreos.com/checkpoint-of: web}}`)
	expectYAML(t, pod.Spec, `
automountServiceAccountToken: false
priority: 2000001000
priorityClassName: system-node-critical
tolerations: [{operator: Exists}]
containers:
- name: main
  imagePullPolicy: IfNotPresent
  ports: [{containerPort: 80}]
  resources: {requests: {cpu: 5m, memory: 1Mi}, limits: {cpu: 5m, memory: 2Gi}}`)
}

func TestHostNetworkPortsBecomeNumbers(t *testing.T) {
	_, pod := convertSpec(t, `
hostNetwork: true
containers:
- ports: [{name: http, containerPort: 80}]
  livenessProbe: {httpGet: {port: http}}
  startupProbe: {tcpSocket: {port: http}}
  lifecycle: {preStop: {httpGet: {port: http}}}`)
	c := pod.Spec.Containers[0]
	expectYAML(t, []any{c.Ports, c.LivenessProbe.HTTPGet.Port, c.StartupProbe.TCPSocket.Port, c.Lifecycle.PreStop.HTTPGet.Port}, `[null, 80, 80, 80]`)
}

func TestPodsThatCannotBeStatic(t *testing.T) {
	for spec, want := range map[string]string{
		`runtimeClassName: gvisor`:                                                          "RuntimeClass gvisor",
		`resourceClaims: [{name: gpu}]`:                                                     "resource claims",
		`volumes: [{name: v, persistentVolumeClaim: {claimName: c}}]`:                       "volume v cannot be mounted",
		`volumes: [{name: v, csi: {driver: d}}]`:                                            "volume v cannot be mounted",
		`volumes: [{name: v, secret: {secretName: none}}]`:                                  "Secret none does not exist",
		`volumes: [{name: v, configMap: {name: settings, items: [{key: size, path: s}]}}]`:  "ConfigMap settings has no key size",
		`volumes: [{name: v, configMap: {name: settings, items: [{key: logo, path: ..}]}}]`: "leaves the volume",
		`volumes: [{name: v, projected: {sources: [{clusterTrustBundle: {path: p}}]}}]`:     "trust bundle",
		`containers: [{envFrom: [{secretRef: {name: binary}}]}]`:                            "is not text",
		`initContainers: [{envFrom: [{configMapRef: {name: login}}]}]`:                      "ConfigMap login does not exist",
	} {
		if _, err := checkpoint.Of(shopPod(t, spec), shopSources); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", spec, err, want)
		}
	}
}

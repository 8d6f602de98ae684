//go:build linux && lab

package e2e

import (
	"context"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/e2e/lab"
	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/token"
)

// identity is somebody whom the lab's API knows. Its client connects from the worker.
type identity struct {
	kubernetes.Interface
	name   string
	config *rest.Config
}

// identify asks the API who the credentials are, so that no later refusal can be for a broken credential.
func identify(t *testing.T, c *cluster.Cluster, credentials *rest.Config, want string) identity {
	t.Helper()
	who := identity{config: c.On(worker).Reach(layout.LocalAPI, credentials)}
	client, err := kubernetes.NewForConfig(who.config)
	c.Must(err)
	c.Eventually("the API knows "+want, func(ctx context.Context) error {
		review, err := client.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
		if err == nil {
			who.Interface, who.name = client, review.Status.UserInfo.Username
		}
		return err
	})
	same(t, "the user's name", who.name, want)
	return who
}

// cast holds everybody whom a worker can be, and the administrator, for whom each attempt has to work.
type cast struct {
	admin, kubelet, token, flannel identity
	ofWorker                       []identity
}

// secretHolder gives a node a pod, and so the right to that pod's Secret.
const secretHolder = `
apiVersion: v1
kind: Secret
metadata: {name: of-%[1]s}
stringData: {password: swordfish}
---
apiVersion: v1
kind: Pod
metadata: {name: on-%[1]s, labels: {app: on-%[1]s}}
spec:
  nodeName: %[1]s
  terminationGracePeriodSeconds: 0
  containers: [{name: main, image: "` + lab.BusyboxImage + `", command: [sleep, "86400"], envFrom: [{secretRef: {name: of-%[1]s}}]}]
`

func castOf(t *testing.T, c *cluster.Cluster) (all cast) {
	t.Helper()
	for _, node := range []string{"n2", worker} {
		c.Apply(fmt.Sprintf(secretHolder, node))
	}
	for _, node := range []string{"n2", worker} {
		c.Eventually("the pod on "+node+" is ready", c.PodIs("on-"+node, cluster.Ready))
	}
	invited, err := token.Parse(c.Invite("--ttl", "10m").Token)
	c.Must(err)
	all.admin = identify(t, c, c.Credentials(layout.AdminKubeconfig), "kubernetes-admin")
	all.kubelet = identify(t, c, c.On(worker).Credentials(layout.KubeletKubeconfig), "system:node:"+worker)
	all.token = all.bearing(t, c, invited.Bearer(), "system:bootstrap:"+invited.ID)
	all.ofWorker = []identity{all.kubelet, all.token}

	pods, err := c.Core.Pods("").List(t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName=" + worker})
	c.Must(err)
	var accounts string
	for _, pod := range pods.Items {
		mounted := c.On(worker).Try("sh", "-c", fmt.Sprintf("cat %s/pods/%s/volumes/*projected/kube-api-access-*/token", layout.KubeletDir, pod.UID))
		if mounted.Status != 0 || pod.DeletionTimestamp != nil {
			continue
		}
		who := all.bearing(t, c, mounted.Stdout, "system:serviceaccount:"+pod.Namespace+":"+pod.Spec.ServiceAccountName)
		all.ofWorker, accounts = append(all.ofWorker, who), accounts+" "+who.name
		if pod.Spec.ServiceAccountName == "kube-flannel" {
			all.flannel = who
		}
	}
	mentions(t, accounts, ":kube-flannel", ":kube-proxy", "default:default")
	return all
}

func (all cast) bearing(t *testing.T, c *cluster.Cluster, secret, user string) identity {
	t.Helper()
	credentials := rest.AnonymousClientConfig(all.admin.config)
	credentials.BearerToken = secret
	return identify(t, c, credentials, user)
}

// attempt is a request that changes nothing, even where it is allowed.
type attempt func(api rest.Interface) *rest.Request

func get(path string) attempt {
	return func(api rest.Interface) *rest.Request { return api.Get().AbsPath(path) }
}

func dryPatch(path, patch string) attempt {
	return func(api rest.Interface) *rest.Request {
		return api.Patch(types.MergePatchType).AbsPath(path).Param("dryRun", metav1.DryRunAll).Body([]byte(patch))
	}
}

func dryCreate(path, object string) attempt {
	return func(api rest.Interface) *rest.Request {
		return api.Post().AbsPath(path).Param("dryRun", metav1.DryRunAll).SetHeader("Content-Type", "application/json").Body([]byte(object))
	}
}

func (who identity) tries(ctx context.Context, a attempt) error {
	return a(who.CoreV1().RESTClient()).Do(ctx).Error()
}

// allowed is the control of a guard: the same request, by somebody who may make it.
func allowed(t *testing.T, c *cluster.Cluster, who identity, what string, a attempt) {
	t.Helper()
	if err := who.tries(t.Context(), a); err != nil {
		c.Miss("the control failed: %s cannot %s: %v", who.name, what, err)
	}
}

func forbidden(t *testing.T, c *cluster.Cluster, all []identity, what string, a attempt) {
	t.Helper()
	for _, who := range all {
		if err := who.tries(t.Context(), a); !apierrors.IsForbidden(err) {
			c.Miss("%s is not forbidden to %s: the error is %v", who.name, what, err)
		}
	}
}

func (all cast) onlyAdmin(t *testing.T, c *cluster.Cluster, attempts map[string]attempt) {
	t.Helper()
	for what, a := range attempts {
		allowed(t, c, all.admin, what, a)
		forbidden(t, c, all.ofWorker, what, a)
	}
}

const (
	inDefault = "/api/v1/namespaces/default/"
	inSystem  = "/api/v1/namespaces/kube-system/"
	annotate  = `{"metadata": {"annotations": {"example.com/tried": "yes"}}}`
)

func guardOfSecrets(t *testing.T, c *cluster.Cluster) {
	all, keys := castOf(t, c), keysOf(t, c)
	allowed(t, c, all.kubelet, "read its own pod's Secret", get(inDefault+"secrets/of-"+worker))
	all.onlyAdmin(t, c, map[string]attempt{
		"read another node's Secret": get(inDefault + "secrets/of-n2"),
		"list the Secrets":           get("/api/v1/secrets"),
		"read the servers' Secret":   get(inSystem + "secrets/keelson-proof"),
		"read a master's pod's log":  get(inDefault + "pods/on-n2/log"),
		"reach a master's kubelet":   get("/api/v1/nodes/n2/proxy/pods"),
		"get another account's token": dryCreate(inSystem+"serviceaccounts/daemon-set-controller/token",
			`{"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}}`),
		"mount a master's keys": dryCreate(inDefault+"pods", `{"metadata": {"name": "reader"}, "spec": {"nodeName": "n2",
			"containers": [{"name": "main", "image": "`+lab.BusyboxImage+`"}], "volumes": [{"name": "pki", "hostPath": {"path": "`+layout.PKI+`"}}]}}`),
	})

	// The server of the programs is the one process with the keys that a token may talk to.
	programs := inSystem + "services/" + admission.ProgramsService + ":" + admission.ProgramsPort + "/proxy" + admission.ProgramsPath
	client, err := rest.HTTPClientFor(all.token.config)
	c.Must(err)
	for name, want := range map[string]bool{"baton": true, "../../.." + layout.PKI + "/ca.key": false, "..%2f..%2f..%2fetc%2fkubernetes%2fpki%2fca.key": false} {
		if _, err := fetch(t.Context(), client, layout.LocalAPI+programs+name); (err == nil) != want {
			c.Miss("a token's download of %s: the error is %v", name, err)
		}
	}

	c.Must(keys.areGoneFrom(c.On(worker))(t.Context()))
	stored := storedData(t, c)
	if !strings.Contains(stored, "swordfish") || !strings.Contains(stored, c.Sh("sed -n 3p "+layout.PKI+"/ca.crt")) {
		c.Miss("the control failed: the search of the API finds no password, or no CA certificate")
	}
	for i, key := range keys {
		if strings.Contains(stored, key) || strings.Contains(stored, base64.StdEncoding.EncodeToString([]byte(key))) {
			c.Miss("an object of the API holds %s", strings.Fields(keyFiles + " encryption.yaml")[i])
		}
	}
}

// storedData returns the content of every Secret and ConfigMap, and every pod.
func storedData(t *testing.T, c *cluster.Cluster) string {
	secrets, err := c.Core.Secrets("").List(t.Context(), metav1.ListOptions{})
	c.Must(err)
	text := []string{c.Kubectl("get", "configmaps,pods", "-A", "-o", "json")}
	for _, secret := range secrets.Items {
		for _, value := range secret.Data {
			text = append(text, string(value))
		}
	}
	return strings.Join(text, "\n")
}

func guardOfRoles(t *testing.T, c *cluster.Cluster) {
	all := castOf(t, c)
	const node = "/api/v1/nodes/" + worker
	labelled := func(key string) string { return fmt.Sprintf(`{"metadata": {"labels": {%q: ""}}}`, key) }
	allowed(t, c, all.kubelet, "give its Node a harmless label", dryPatch(node, labelled("example.com/harmless")))
	allowed(t, c, all.flannel, "annotate its Node through the status", dryPatch(node+"/status", annotate))
	all.onlyAdmin(t, c, map[string]attempt{"update a master's status": dryPatch("/api/v1/nodes/n2/status", annotate)})
	for _, label := range []string{roster.ControlPlane.Label(), roster.APIServer.Label(), roster.Etcd.Label(), roster.MasterLabel} {
		all.onlyAdmin(t, c, map[string]attempt{
			"set " + label:                  dryPatch(node, labelled(label)),
			"register a Node with " + label: dryCreate("/api/v1/nodes", fmt.Sprintf(`{"metadata": {"name": "n9", "labels": {%q: ""}}}`, label)),
		})
		forbidden(t, c, all.ofWorker, "set "+label+" through the status", dryPatch(node+"/status", labelled(label)))
	}
	forbidden(t, c, all.ofWorker, "take a master's role away through the status",
		dryPatch("/api/v1/nodes/n2/status", fmt.Sprintf(`{"metadata": {"labels": {%q: null}}}`, cluster.RoleLabel)))
	all.onlyAdmin(t, c, map[string]attempt{
		"edit the roster":      dryPatch(inSystem+"configmaps/"+roster.ConfigMapName, annotate),
		"edit the turns":       dryPatch(inSystem+"configmaps/keelson-turn", annotate),
		"edit what join reads": dryPatch(inSystem+"configmaps/"+admission.InfoName, annotate),
		"edit its own record":  dryPatch("/api/v1/namespaces/"+admission.RecordNamespace+"/configmaps/"+worker, annotate),
		"edit a DaemonSet":     dryPatch("/apis/apps/v1/namespaces/"+component.Namespace+"/daemonsets/checkpointer", annotate),
		"make a token":         dryCreate(inSystem+"secrets", fmt.Sprintf(`{"metadata": {"name": "bootstrap-token-abcdef"}, "type": %q}`, corev1.SecretTypeBootstrapToken)),
	})

	serverToken, err := token.Parse(c.Invite("--role", "control-plane", "--ttl", "10m").Token)
	c.Must(err)
	for role, who := range map[roster.Role]identity{"": all.token, roster.ControlPlane: all.bearing(t, c, serverToken.Bearer(), "system:bootstrap:"+serverToken.ID)} {
		_, err = asksToJoin(t, c, who, "n9", spareAddress)
		c.Must(err)
		same(t, "the role that the token's node is promised", string(recordOf(t, c, "n9").Pending), string(role))
		c.Node("remove", "n9", "--yes")
	}
	c.Run("bootstrap", "token", "delete", serverToken.ID)
}

func recordOf(t *testing.T, c *cluster.Cluster, name string) admission.Record {
	t.Helper()
	stored, err := c.Core.ConfigMaps(admission.RecordNamespace).Get(t.Context(), name, metav1.GetOptions{})
	c.Must(err)
	record, err := admission.DecodeRecord(stored)
	c.Must(err)
	return record
}

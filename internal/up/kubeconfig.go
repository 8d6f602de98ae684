package up

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	kubeconfigv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/internal/access"
	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/progress"
	"keelson.dev/keelson/internal/yamltext"
	"keelson.dev/keelson/pkg/pki"
)

var administrator = access.Request{User: access.AdminUser, Groups: []string{access.AdminGroup}, TTL: pki.Year}

// readKubeconfig returns an empty one if there is no file.
func readKubeconfig(name string) (file kubeconfigv1.Config, _ error) {
	data, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return file, nil
	} else if err != nil {
		return file, err
	}
	// The decoder's own message could quote a key.
	if yaml.UnmarshalStrict(data, &file) != nil {
		return file, fmt.Errorf("%s is no kubeconfig", name)
	}
	return file, nil
}

// checkKubeconfig refuses to overwrite what an earlier run did not write.
func (r *Run) checkKubeconfig(context.Context) error {
	file, err := readKubeconfig(r.Kubeconfig)
	own := access.AdminUser + "@" + r.Config.Name
	for _, user := range file.AuthInfos {
		if err == nil && strings.TrimSuffix(user.Name, tunnelSuffix) != own {
			err = fmt.Errorf("%s has the credentials of %s, which would be lost", r.Kubeconfig, user.Name)
		}
	}
	if err != nil {
		return fmt.Errorf("%w\n  name another file with --write-kubeconfig", err)
	}
	return nil
}

// checkKubeconfigsCluster refuses to overwrite what a run wrote for another cluster of the same name.
func (r *Run) checkKubeconfigsCluster(context.Context) error {
	file, err := readKubeconfig(r.Kubeconfig)
	if err != nil {
		return err
	}
	ours, err := fingerprintIn(r.AssetDir)
	if err != nil {
		return err
	}
	for _, h := range r.hosts {
		if claim := h.machine.Claim; claim != nil {
			ours = claim.Cluster
		}
	}
	for _, entry := range file.Clusters {
		// An entry with no readable CA is for no cluster that could be lost.
		authorities, err := pki.ParseCerts(entry.Cluster.CertificateAuthorityData)
		if err == nil && !slices.ContainsFunc(authorities, func(ca *x509.Certificate) bool { return pki.Fingerprint(ca) == ours }) {
			return fmt.Errorf("%s has the credentials for another cluster, at %s, which would be lost\n"+
				"  name another file with --write-kubeconfig, or delete it if that cluster is gone", r.Kubeconfig, entry.Cluster.Server)
		}
	}
	return nil
}

func (r *Run) writeKubeconfig(ctx context.Context, line *progress.Line) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	r.cluster.api.Waiting = func(error) { line.Detail("waiting for the API") }
	described, err := access.Describe(ctx, r.cluster.api)
	if err != nil {
		return err
	}
	earlier, err := readKubeconfig(r.Kubeconfig)
	if err != nil {
		return err
	}
	credentials, usable := credentialsIn(earlier, described.Authorities, time.Now())
	if !usable {
		if credentials, err = access.Issue(ctx, r.cluster.api, administrator); err != nil {
			return err
		}
	}
	file, err := described.Kubeconfig(administrator, credentials)
	if err != nil {
		return err
	}
	keepChoices(&file, earlier)
	line.Detail("trying the ways to the API from here")
	if !chooseWorking(ctx, &file) && !r.addLoginNames(ctx, &file, described) {
		if err := r.addTunnel(&file, described); err != nil {
			return err
		}
		r.note("this machine cannot reach the API directly, so the kubeconfig opens a tunnel with ssh whenever it is used")
	}
	keepNamespaces(&file, earlier)
	text, err := yamltext.Marshal(file)
	if err == nil {
		err = durable.WriteFile(r.Kubeconfig, text, 0o600)
	}
	if err == nil {
		r.Report.Kubeconfig = r.Kubeconfig
		line.Conclude("context " + file.CurrentContext)
	}
	return err
}

// credentialsIn returns a kubeconfig's own certificate and key, if they are this cluster's and have a third of their life left.
func credentialsIn(file kubeconfigv1.Config, authorities []*x509.Certificate, now time.Time) (access.Credentials, bool) {
	for _, user := range file.AuthInfos {
		certs, certErr := pki.ParseCerts(user.AuthInfo.ClientCertificateData)
		key, keyErr := pki.ParseKey(user.AuthInfo.ClientKeyData)
		if certErr != nil || keyErr != nil {
			continue
		}
		cert := certs[0]
		if pki.Matches(cert, key) && cert.NotAfter.Sub(now) > cert.NotAfter.Sub(cert.NotBefore)/3 &&
			slices.ContainsFunc(authorities, func(ca *x509.Certificate) bool { return cert.CheckSignatureFrom(ca) == nil }) {
			return access.Credentials{Cert: cert, Key: key}, true
		}
	}
	return access.Credentials{}, false
}

// keepChoices keeps the context that the operator has chosen since, if it is still there.
func keepChoices(file *kubeconfigv1.Config, earlier kubeconfigv1.Config) {
	// A new endpoint is a better way than any chosen before it.
	isNew := !slices.ContainsFunc(earlier.Clusters, func(c kubeconfigv1.NamedCluster) bool { return c.Name == file.Clusters[0].Name })
	if !isNew && slices.ContainsFunc(file.Contexts, func(c kubeconfigv1.NamedContext) bool { return c.Name == earlier.CurrentContext }) {
		file.CurrentContext = earlier.CurrentContext
	}
}

func keepNamespaces(file *kubeconfigv1.Config, earlier kubeconfigv1.Config) {
	for _, was := range earlier.Contexts {
		if i := slices.IndexFunc(file.Contexts, func(c kubeconfigv1.NamedContext) bool { return c.Name == was.Name }); i >= 0 {
			file.Contexts[i].Context.Namespace = was.Context.Namespace
		}
	}
}

// chooseWorking leaves the current context if it works from this machine, and otherwise takes the first that does.
// The file has one user, and its contexts and clusters are in one order.
func chooseWorking(ctx context.Context, file *kubeconfigv1.Config) bool {
	working := make([]bool, len(file.Clusters))
	var tries sync.WaitGroup
	for i, entry := range file.Clusters {
		tries.Go(func() { working[i] = works(ctx, entry.Cluster, file.AuthInfos[0].AuthInfo) })
	}
	tries.Wait()
	chosen := slices.IndexFunc(file.Contexts, func(c kubeconfigv1.NamedContext) bool { return c.Name == file.CurrentContext })
	if !working[chosen] {
		if chosen = slices.Index(working, true); chosen < 0 {
			return false
		}
	}
	file.CurrentContext = file.Contexts[chosen].Name
	return true
}

// works tries a server as Keelson's commands reach it, and as kubectl does, which honours HTTPS_PROXY.
func works(ctx context.Context, server kubeconfigv1.Cluster, user kubeconfigv1.AuthInfo) bool {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	direct := restConfig(server, user)
	proxied := rest.CopyConfig(direct)
	proxied.Proxy = http.ProxyFromEnvironment
	for _, config := range []*rest.Config{direct, proxied} {
		client, err := corev1client.NewForConfig(config)
		if err == nil {
			_, err = client.Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
		}
		if err != nil {
			return false
		}
	}
	return true
}

// addLoginNames adds the masters under the names by which ssh reaches them, if one works. In a cloud those are the public ones.
func (r *Run) addLoginNames(ctx context.Context, file *kubeconfigv1.Config, described access.Cluster) bool {
	more := kubeconfigv1.Config{AuthInfos: file.AuthInfos}
	for _, server := range described.Servers {
		for _, h := range r.named(server.Name) {
			if name := h.conn.Hostname(); name != server.Address.String() {
				addEntry(&more, described.Name+"-"+h.Name+"_login", file.AuthInfos[0].Name, kubeconfigv1.Cluster{
					Server:        "https://" + net.JoinHostPort(name, strconv.Itoa(layout.APIPort)),
					TLSServerName: "kubernetes", CertificateAuthorityData: file.Clusters[0].Cluster.CertificateAuthorityData,
				})
			}
		}
	}
	if len(more.Clusters) == 0 || !chooseWorking(ctx, &more) {
		return false
	}
	file.Clusters, file.Contexts, file.CurrentContext = append(file.Clusters, more.Clusters...), append(file.Contexts, more.Contexts...), more.CurrentContext
	return true
}

// addEntry adds a way to the API, and makes it the current one.
func addEntry(file *kubeconfigv1.Config, name, user string, server kubeconfigv1.Cluster) {
	file.CurrentContext = access.AdminUser + "@" + name
	file.Clusters = append(file.Clusters, kubeconfigv1.NamedCluster{Name: name, Cluster: server})
	file.Contexts = append(file.Contexts, kubeconfigv1.NamedContext{Name: file.CurrentContext, Context: kubeconfigv1.Context{Cluster: name, AuthInfo: user}})
}

// restConfig takes the certificate and the key and nothing else, since a kubeconfig can name programs to run.
func restConfig(server kubeconfigv1.Cluster, user kubeconfigv1.AuthInfo) *rest.Config {
	return kube.Tuned(&rest.Config{Host: server.Server, TLSClientConfig: rest.TLSClientConfig{
		ServerName: server.TLSServerName, CAData: server.CertificateAuthorityData, CertData: user.ClientCertificateData, KeyData: user.ClientKeyData,
	}})
}

package token

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	bootstrapapi "k8s.io/cluster-bootstrap/token/api"
	bootstraputil "k8s.io/cluster-bootstrap/token/util"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/pkg/pki"
)

// nodeAnnotation is for people. What binds a token to a name is its group, which is a hash.
const nodeAnnotation = "keelson.dev/node"

// rootCA is the ConfigMap in which Kubernetes publishes the cluster's CA, ahead of any chain.
const rootCA = "kube-root-ca.crt"

// Store keeps a cluster's tokens, as bootstrap-token Secrets.
type Store struct {
	Client corev1client.CoreV1Interface
	// DryRun has the API check each change, and not make it.
	DryRun bool
}

// Entry describes a stored token. It holds nothing secret.
type Entry struct {
	ID      string    `json:"id"`
	Role    Role      `json:"role"`
	Node    string    `json:"node,omitempty"`
	Expires time.Time `json:"expires,omitzero"`
}

// Invitation is a new token, and where to use it.
type Invitation struct {
	Entry
	Token     string   `json:"token,omitempty"`
	Addresses []string `json:"addresses"`
}

// Command returns the words of the command that joins a machine.
func (i Invitation) Command() []string {
	words := []string{"bootstrap", "join", strings.Join(i.Addresses, ","), "--token", i.Token}
	if i.Node != "" {
		words = append(words, "--node-name", i.Node)
	}
	return words
}

// Create stores a new token. With a node's name, it is good for that name only.
func (s Store) Create(ctx context.Context, role Role, node string, expires time.Time) (Invitation, error) {
	cluster, err := s.fingerprint(ctx)
	if err != nil {
		return Invitation{}, err
	}
	addresses, err := s.addresses(ctx)
	if err != nil {
		return Invitation{}, err
	}
	t, err := New(cluster, role, expires)
	if err != nil {
		return Invitation{}, err
	}
	if _, err := s.Client.Secrets(component.Namespace).Create(ctx, secretOf(t, node), metav1.CreateOptions{DryRun: s.dryRun()}); err != nil {
		return Invitation{}, fmt.Errorf("cannot store the token: %w", err)
	}
	invitation := Invitation{Entry: Entry{ID: t.ID, Role: role, Node: node, Expires: t.Expires}, Addresses: addresses}
	if !s.DryRun {
		invitation.Token = t.Text()
	}
	return invitation, nil
}

// fingerprint asks the cluster, because a kubeconfig may trust a root further up, or a load balancer's.
func (s Store) fingerprint(ctx context.Context) (string, error) {
	published, err := s.Client.ConfigMaps(component.Namespace).Get(ctx, rootCA, metav1.GetOptions{})
	if err != nil {
		return "", fmt.Errorf("cannot read the cluster's CA: %w", err)
	}
	certs, err := pki.ParseCerts([]byte(published.Data["ca.crt"]))
	if err != nil {
		return "", fmt.Errorf("cannot read the cluster's CA in ConfigMap %s: %w", rootCA, err)
	}
	return pki.Fingerprint(certs[0]), nil
}

func (s Store) addresses(ctx context.Context) ([]string, error) {
	configMaps := s.Client.ConfigMaps(component.Namespace)
	stored, err := configMaps.Get(ctx, roster.ConfigMapName, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("cannot read the list of servers: %w\n  see what is wrong: bootstrap status", err)
	}
	servers, err := roster.Decode(stored)
	if err != nil {
		return nil, err
	}
	addresses, _ := roster.Endpoints(servers)
	// The endpoint outlasts the masters of today. A cluster that has only just started has yet to publish it.
	if published, err := configMaps.Get(ctx, admission.InfoName, metav1.GetOptions{}); err == nil {
		if info, _ := admission.DecodeInfo(published); info.Endpoint != "" && !slices.Contains(addresses, info.Endpoint) {
			addresses = append(addresses, info.Endpoint)
		}
	}
	if len(addresses) == 0 {
		return nil, fmt.Errorf("ConfigMap %s lists no API server\n  see what is wrong: bootstrap status", roster.ConfigMapName)
	}
	return addresses, nil
}

// List returns the join tokens, expired ones too, in the order of their expiry.
func (s Store) List(ctx context.Context) ([]Entry, error) {
	secrets, err := s.Client.Secrets(component.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "type=" + string(corev1.SecretTypeBootstrapToken)})
	if err != nil {
		return nil, fmt.Errorf("cannot list the tokens: %w", err)
	}
	entries := []Entry{}
	for i := range secrets.Items {
		if entry, ours := entryOf(&secrets.Items[i]); ours {
			entries = append(entries, entry)
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Or(a.Expires.Compare(b.Expires), cmp.Compare(a.ID, b.ID)) })
	return entries, nil
}

// Delete revokes a join token, and leaves any other bootstrap token alone. Nodes that joined with it stay.
func (s Store) Delete(ctx context.Context, id string) (Entry, error) {
	secrets := s.Client.Secrets(component.Namespace)
	secret, err := secrets.Get(ctx, bootstraputil.BootstrapTokenSecretName(id), metav1.GetOptions{})
	if err == nil {
		if entry, ours := entryOf(secret); ours {
			return entry, secrets.Delete(ctx, secret.Name, metav1.DeleteOptions{DryRun: s.dryRun()})
		}
	} else if !apierrors.IsNotFound(err) {
		return Entry{}, err
	}
	return Entry{}, fmt.Errorf("there is no join token %s\n  see the IDs: bootstrap token list", id)
}

func (s Store) dryRun() []string {
	if s.DryRun {
		return []string{metav1.DryRunAll}
	}
	return nil
}

func secretOf(t Token, node string) *corev1.Secret {
	meta := metav1.ObjectMeta{Namespace: component.Namespace, Name: bootstraputil.BootstrapTokenSecretName(t.ID)}
	groups := []string{admission.JoinGroup}
	if role := t.Role.Server(); role != "" {
		groups = append(groups, admission.RoleGroup(role))
	}
	if node != "" {
		groups = append(groups, admission.NodeGroup(node))
		metav1.SetMetaDataAnnotation(&meta, nodeAnnotation, node)
	}
	return &corev1.Secret{ObjectMeta: meta, Type: corev1.SecretTypeBootstrapToken, Data: map[string][]byte{
		bootstrapapi.BootstrapTokenIDKey:               []byte(t.ID),
		bootstrapapi.BootstrapTokenSecretKey:           []byte(t.Secret),
		bootstrapapi.BootstrapTokenExpirationKey:       []byte(t.Expires.Format(time.RFC3339)),
		bootstrapapi.BootstrapTokenUsageAuthentication: []byte("true"),
		bootstrapapi.BootstrapTokenExtraGroupsKey:      []byte(strings.Join(groups, ",")),
		bootstrapapi.BootstrapTokenDescriptionKey:      []byte("Lets a machine join as " + string(t.Role)),
	}}
}

func entryOf(secret *corev1.Secret) (entry Entry, ours bool) {
	groups := strings.Split(string(secret.Data[bootstrapapi.BootstrapTokenExtraGroupsKey]), ",")
	entry = Entry{ID: string(secret.Data[bootstrapapi.BootstrapTokenIDKey]), Role: Worker, Node: secret.Annotations[nodeAnnotation]}
	entry.Expires, _ = time.Parse(time.RFC3339, string(secret.Data[bootstrapapi.BootstrapTokenExpirationKey]))
	for _, role := range slices.Backward(Roles()) {
		if role != Worker && slices.Contains(groups, admission.RoleGroup(role.Server())) {
			entry.Role = role
		}
	}
	return entry, slices.Contains(groups, admission.JoinGroup)
}

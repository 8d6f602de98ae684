package admission

import (
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// HeldAnnotation, on the Info's ConfigMap, lists names that API servers' certificates carry beside the stored
// configuration's: those that `bootstrap apply` is about to store, and those that it has yet to let go. Only it writes there.
const HeldAnnotation = "keelson.dev/held-names"

const heldVersion = 1

type held struct {
	Version int      `json:"version"`
	Names   []string `json:"names"`
}

// HeldNames reads the annotation.
func HeldNames(configMap *corev1.ConfigMap) ([]string, error) {
	text, found := configMap.Annotations[HeldAnnotation]
	if !found {
		return nil, nil
	}
	var h held
	if err := json.Unmarshal([]byte(text), &h); err != nil || h.Version != heldVersion {
		return nil, fmt.Errorf("the annotation %s of ConfigMap %s is damaged, or of a later build", HeldAnnotation, InfoName)
	}
	return h.Names, nil
}

// HoldNames replaces the annotation.
func HoldNames(configMap *corev1.ConfigMap, names []string) {
	if len(names) == 0 {
		delete(configMap.Annotations, HeldAnnotation)
		return
	}
	text, _ := json.Marshal(held{Version: heldVersion, Names: names}) // it cannot fail for this type
	metav1.SetMetaDataAnnotation(&configMap.ObjectMeta, HeldAnnotation, string(text))
}

// NameSet returns the names of all the lists, sorted and each once.
func NameSet(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}

// DeclaredNames returns the altNames that the configuration gives one node.
func (i Info) DeclaredNames(node string) []string {
	for _, declared := range i.Nodes {
		if declared.Name == node {
			return NameSet(declared.AltNames)
		}
	}
	return nil
}

// WorkersEndpoint returns the endpoint if workers are sent there, and otherwise nothing.
func (i Info) WorkersEndpoint() string {
	if i.ViaEndpoint {
		return i.Endpoint
	}
	return ""
}

// Certifies reports whether a certificate with these names, wildcards and addresses is good for a host.
func Certifies(names []string, host string) bool {
	var cert x509.Certificate
	for _, name := range names {
		if address, err := netip.ParseAddr(name); err == nil {
			cert.IPAddresses = append(cert.IPAddresses, address.AsSlice())
		} else {
			cert.DNSNames = append(cert.DNSNames, name)
		}
	}
	return cert.VerifyHostname(host) == nil
}

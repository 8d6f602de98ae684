package dnsrecords

import (
	"encoding/json"
	"fmt"
	"slices"
)

// The providers.
const (
	RFC2136 = "rfc2136"
	Route53 = "route53"
	Manual  = "manual"
)

// Where the controller's pod has what it needs. Both are directories, which the kubelet keeps up to date.
const (
	SettingsDir    = "/etc/keelson/dns/settings"
	CredentialsDir = "/etc/keelson/dns/credentials"
	SettingsFile   = SettingsDir + "/content"
)

// The ConfigMap in kube-system that holds the Report, and its key.
const (
	ReportName = "keelson-dns"
	ReportKey  = "report.json"
)

const formatVersion = 1

// Settings are api.dns as the controller gets it. They come with its pod and not from the stored configuration,
// which apply writes last: so they change together with the credentials, and a new name is there before it is used.
type Settings struct {
	Provider string `json:"provider"`
	Name     string `json:"name"`
	TTL      int    `json:"ttl"`
	// Fixed leads to a load balancer. Without it, the records follow the API servers.
	Fixed Set    `json:"fixed,omitempty"`
	Zone  string `json:"zone,omitempty"`
	// Secret names the user's own Secret, for messages.
	Secret string `json:"secret,omitempty"`

	Server    string `json:"server,omitempty"`
	KeyName   string `json:"keyName,omitempty"`
	Algorithm string `json:"algorithm,omitempty"`

	HostedZoneID string `json:"hostedZoneID,omitempty"`
	Visibility   string `json:"visibility,omitempty"`
	Endpoint     string `json:"endpoint,omitempty"`
	Region       string `json:"region,omitempty"`
	InstanceRole bool   `json:"instanceRole,omitempty"`
}

// Report is what the leading controller has to say, and all that it passes on to the next.
type Report struct {
	// Names may have records of this cluster. Each is listed before its first record is made.
	Names []Kept `json:"names"`
	// Troubles is empty when all is well.
	Troubles []string `json:"troubles,omitempty"`
}

// HasRecords reports whether the cluster's records of a name have been made.
func (r Report) HasRecords(name string) bool {
	return slices.ContainsFunc(r.Names, func(kept Kept) bool { return kept.Name == name && len(kept.Records) > 0 })
}

// Kept is a name, with the cluster's records as they were last seen.
type Kept struct {
	Name    string `json:"name"`
	Records Set    `json:"records,omitempty"`
	// Fixed is the load balancer that the name led to while it was the endpoint's. A later one may listen on another port.
	Fixed Set `json:"fixed,omitempty"`
}

type envelope[T Settings | Report] struct {
	Version int `json:"version"`
	Content T   `json:"dns"`
}

// Encode returns the JSON of either format.
func Encode[T Settings | Report](content T) string {
	data, _ := json.Marshal(envelope[T]{formatVersion, content}) // they hold only text, numbers and lists
	return string(data)
}

// Decode ignores fields that a later build has added, and refuses another version.
func Decode[T Settings | Report](text string) (T, error) {
	var stored envelope[T]
	err := json.Unmarshal([]byte(text), &stored)
	if err == nil && stored.Version != formatVersion {
		err = fmt.Errorf("it has format version %d, and this build reads version %d", stored.Version, formatVersion)
	}
	if err != nil {
		return *new(T), err
	}
	return stored.Content, nil
}

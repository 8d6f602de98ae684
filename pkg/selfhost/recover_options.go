package selfhost

import (
	"context"
	"io"
	"net/netip"
	"time"

	"filippo.io/age"
	"k8s.io/client-go/rest"
)

// Saved is where a cluster's data and keys come from, when it does not run.
type Saved struct {
	// Snapshot names what Open opens: a Keelson snapshot, or one of etcdctl's. Open also says which file that turned out to be.
	Snapshot string
	Open     func(context.Context) (content io.ReadCloser, name string, err error)
	// Reopen, which may be nil, opens a file that Open has named in an earlier run.
	Reopen     func(ctx context.Context, name string) (io.ReadCloser, error)
	Identities []age.Identity
	// AssetDir has the keys, unless the snapshot does. Without it they are this machine's own.
	AssetDir string
}

// RecoverOptions are the inputs of Recover. With no snapshot, the data is that of this machine's etcd member.
type RecoverOptions struct {
	Saved
	Node NodeOptions
	// Overwrite takes the boot path from the stored configuration, instead of from the DaemonSets in the data.
	Overwrite bool
	// Again restores even if an earlier run has restored the same.
	Again bool
	// NoFence leaves the former servers running if they come back, as a rehearsal on a copy should.
	NoFence bool
	// Confirm, which may be nil, is asked once all is checked and before anything changes. An error ends the recovery.
	Confirm func(Recovered) error
	// DryRun, Timeout and Progress are as in Options.
	DryRun   bool
	Timeout  time.Duration
	Progress Progress
}

// Recovered describes a recovery.
type Recovered struct {
	Result
	// Source is the snapshot or the data directory. Taken is zero unless the snapshot says when that was.
	Source string    `json:"source"`
	Taken  time.Time `json:"taken,omitzero"`
	// Revision is etcd's, as it was in the source. All of the Secrets were decrypted.
	Revision int64 `json:"revision"`
	Objects  int   `json:"objects"`
	Secrets  int   `json:"secrets"`
	// Images holds what each component of the boot path runs.
	Images map[string]string `json:"images"`
	// Aside lists the directories that hold what the machine had before.
	Aside    []string `json:"aside,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// Others says what each other node needs.
	Others []OtherNode `json:"others"`
	// Earlier says that an earlier run had finished this recovery, so that nothing was restored.
	Earlier bool `json:"earlier,omitempty"`
}

// OtherNode is a machine that has yet to learn of a recovery.
type OtherNode struct {
	Name    string     `json:"name"`
	Address netip.Addr `json:"address,omitzero"`
	// Roles are those that a former server had. A worker has none.
	Roles []string `json:"roles,omitempty"`
	// Command is for that machine. Invite is for the recovered one, and prints the command with which a former server then joins.
	Command string `json:"command"`
	Invite  string `json:"invite,omitempty"`
}

// RebuildOptions are the inputs of Rebuild. The cluster is read from the snapshot, or else from etcd, or else from the API.
type RebuildOptions struct {
	Saved
	Dir  string
	API  *rest.Config
	Etcd LiveEtcd
	// NetworkManifest is the vendor's file, for a provider that needs one. The cluster has only its digest.
	NetworkManifest string
	// DryRun does all the work elsewhere, and leaves Dir alone.
	DryRun bool
}

// LiveEtcd says how to reach an etcd that runs. The files are the cluster's own unless they are given.
type LiveEtcd struct {
	Servers              []string
	CA, Certificate, Key string
	// Prefix is found by itself when it is empty.
	Prefix string
}

// Rebuilt describes an asset directory that Rebuild wrote.
type Rebuilt struct {
	Dir               string `json:"assetDir"`
	Name              string `json:"name"`
	KubernetesVersion string `json:"kubernetesVersion"`
	// Database is the snapshot's copy of etcd, in etcdctl's form.
	Database string   `json:"database,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	DryRun   bool     `json:"dryRun,omitempty"`
}

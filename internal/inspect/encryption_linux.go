package inspect

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"keelson.dev/keelson/internal/board"
	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/credentials"
	"keelson.dev/keelson/internal/etcd"
	"keelson.dev/keelson/internal/keyring"
	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/shell"
	"keelson.dev/keelson/internal/store"
)

const (
	// longestWrite is just over the 34 s after which an API server gives any write up.
	longestWrite   = 35 * time.Second
	metricsTimeout = 8 * time.Second
	reloadFlag     = "encryption-provider-config-automatic-reload"
)

// apiServer returns the checkpoint of the revision that serves, or else would. It is nil on a node that has none.
func (n Node) apiServer(values nodestate.Node) *corev1.Pod {
	if !values.Runs(component.APIServer) {
		return nil
	}
	view := board.Of(n.Root, component.APIServer).View()
	return store.Store{Root: n.Root}.Pod(store.BootPathKey(component.APIServer, cmp.Or(view.Holder().Revision, view.Ledger.Proven)))
}

func (n Node) encryption(values nodestate.Node) *keyring.State {
	if state, err := credentials.Encryption(n.Root); err == nil && values.IsServer() {
		return &state
	}
	return nil
}

// Key says which keys for Secrets a server has on its disk, and which its API server uses.
func (n Node) Key(ctx context.Context, values nodestate.Node) (s keyring.Server) {
	var err error
	if s.File, err = credentials.Encryption(n.Root); err != nil {
		return keyring.Server{Obstacle: err.Error()}
	}
	if credentials.EncryptionIsRewound(n.Root) {
		return keyring.Server{Obstacle: rewound.Message, Remedy: rewound.Remedy}
	}
	if err := n.memberIsCurrent(ctx, values); err != nil {
		s.Behind = err.Error()
	}
	s.Copies = n.keyCopies()
	if s.NoAPI = !values.Runs(component.APIServer); s.NoAPI {
		return s
	}
	server := n.apiServer(values)
	if server == nil {
		s.Unknown = "it has no checkpoint"
		return s
	}
	if s.Obstacle, s.Remedy = obstacleIn(server); s.Obstacle != "" {
		return s
	}
	if s.Loaded, s.Drained, err = n.loaded(ctx, values); err != nil {
		s.Unknown = err.Error()
	}
	return s
}

// rewound leaves the choice to the operator, since the node cannot tell which time etcd's data is of.
var rewound = Hazard{
	Message: fmt.Sprintf("%s is from before the last rotation, and lacks its key; if etcd was restored to that time too, delete %s and %s* on the node, and otherwise run this there",
		credentials.EncryptionFile, credentials.EncryptionSpare, credentials.RotationFile),
	Remedy: shell.Quote("cp", "-b", credentials.EncryptionSpare, credentials.EncryptionFile),
}

// memberIsCurrent makes a linearizable read, which a member answers only once it has every earlier write.
func (n Node) memberIsCurrent(ctx context.Context, values nodestate.Node) error {
	if !values.Runs(component.Etcd) {
		return nil
	}
	trust, err := n.etcdTrust()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	return etcd.Scan(ctx, []string{netip.AddrPortFrom(values.Address, layout.EtcdClientPort).String()}, trust, "/keelson/", func(string, []byte) {})
}

// keyCopies finds what an upgrade or a recovery has kept in the clear, keys included.
func (n Node) keyCopies() (copies []string) {
	for _, pattern := range []string{layout.Snapshots + "/*", path.Join(layout.Lib, layout.AsidePrefix+"*")} {
		found, _ := filepath.Glob(n.Root.Path(pattern))
		copies = append(copies, found...)
	}
	return copies
}

func obstacleIn(server *corev1.Pod) (obstacle, remedy string) {
	reload := checkpoint.FlagOf(component.APIServer, server, reloadFlag)
	reloads, _ := strconv.ParseBool(reload)
	switch {
	case checkpoint.FileOf(component.APIServer, server, "encryption-provider-config") != credentials.EncryptionFile:
		return "its API server takes its keys from another file than " + credentials.EncryptionFile + ", which is yours to rotate", ""
	case slices.ContainsFunc(checkpoint.ListOf(component.APIServer, server, "etcd-servers-overrides"), func(o string) bool { return strings.HasPrefix(o, "/secrets#") }):
		return "its API server keeps Secrets in an etcd of their own, where their keys cannot be checked", ""
	case reload == "":
		return "its API server lacks --" + reloadFlag + ", which this build's manifests have", "bootstrap config get | bootstrap apply --config -"
	case !reloads:
		return "its API server has --" + reloadFlag + "=" + reload + "; take that out of the configuration", ""
	}
	return "", ""
}

// loaded asks the node's own API server, and no other.
func (n Node) loaded(ctx context.Context, values nodestate.Node) (hash string, drained bool, _ error) {
	config, err := kube.Config(n.Root.Path(layout.AdminKubeconfig))
	if err != nil {
		return "", false, err
	}
	config.Host, config.DisableCompression = "https://"+netip.AddrPortFrom(values.Address, layout.APIPort).String(), true
	client, err := corev1client.NewForConfig(config)
	if err != nil {
		return "", false, err
	}
	ctx, cancel := context.WithTimeout(ctx, metricsTimeout)
	defer cancel()
	page, err := client.RESTClient().Get().AbsPath("/metrics").SetHeader("Accept", "text/plain").Stream(ctx)
	if err != nil {
		return "", false, err
	}
	defer func() { _ = page.Close() }()
	return loadedIn(page, time.Now())
}

const reloadMetrics = "apiserver_encryption_config_controller_"

var (
	loadedMetric   = regexp.MustCompile(`^` + reloadMetrics + `last_config_info\{.*\bhash="([^"]+)"`)
	reloadedMetric = regexp.MustCompile(`^` + reloadMetrics + `automatic_reload_last_timestamp_seconds\{.*status="success".*\} (\S+)`)
)

// loadedIn reads an API server's metrics. One that has never reloaded has had its file from the start.
func loadedIn(metrics io.Reader, now time.Time) (hash string, drained bool, _ error) {
	lines := bufio.NewScanner(metrics)
	for drained = true; lines.Scan(); {
		if match := loadedMetric.FindSubmatch(lines.Bytes()); match != nil {
			hash = string(match[1])
		} else if match := reloadedMetric.FindSubmatch(lines.Bytes()); match != nil {
			seconds, err := strconv.ParseFloat(string(match[1]), 64)
			drained = err == nil && now.Sub(time.UnixMilli(int64(seconds*1000))) >= longestWrite
		}
	}
	if err := lines.Err(); err != nil {
		return "", false, err
	} else if hash == "" {
		return "", false, errors.New("its metrics lack " + reloadMetrics + "last_config_info")
	}
	return hash, drained, nil
}

// Census reads from etcd which key each Secret was written with, since the API does not tell. The node's file must have this hash.
func (n Node) Census(ctx context.Context, values nodestate.Node, hash string) (census keyring.Census, _ error) {
	file, err := credentials.Encryption(n.Root)
	if err != nil || file.Hash != hash {
		return census, cmp.Or(err, credentials.ErrEncryptionChanged)
	}
	server := n.apiServer(values)
	if server == nil {
		return census, errors.New("it has no API server")
	}
	trust, err := n.etcdTrust()
	if err != nil {
		return census, err
	}
	// The API server, too, expects of each member the name that it dials.
	trust.ServerName = ""
	endpoints := values.Expand(checkpoint.ListOf(component.APIServer, server, "etcd-servers"))
	prefix := path.Join("/", cmp.Or(checkpoint.FlagOf(component.APIServer, server, "etcd-prefix"), "registry"), "secrets") + "/"
	fresh := []byte(file.Prefix())
	err = etcd.Scan(ctx, endpoints, trust, prefix, func(key string, value []byte) {
		if census.Secrets++; !bytes.HasPrefix(value, fresh) {
			census.Stale = append(census.Stale, strings.TrimPrefix(key, prefix))
		}
	})
	if err != nil {
		return keyring.Census{}, fmt.Errorf("cannot read etcd at %s: %w", strings.Join(endpoints, ", "), err)
	}
	return census, nil
}

// Package agent is the checkpointer: it keeps on a node's disk what the node needs to boot alone, and grants the batons.
package agent

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	appsv1client "k8s.io/client-go/kubernetes/typed/apps/v1"
	certificatesclient "k8s.io/client-go/kubernetes/typed/certificates/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/board"
	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/cri"
	"keelson.dev/keelson/internal/host"
	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/podwatch"
	"keelson.dev/keelson/internal/probe"
	"keelson.dev/keelson/internal/proof"
	"keelson.dev/keelson/internal/standby"
	"keelson.dev/keelson/internal/store"
	"keelson.dev/keelson/internal/wake"
)

// Options are the checkpointer's flags.
type Options struct {
	Kubeconfig      string
	RuntimeEndpoint string
	// HostRoot is where the host's whole file system is mounted, to be read.
	HostRoot string
	// NodeName counts only on a node that Keelson did not set up, which has no other record of it.
	NodeName      string
	LockFile      string
	GracePeriod   time.Duration
	ListenAddress string
	// CollectAfter is how long an old baton or image is kept.
	CollectAfter time.Duration
}

// standaloneLock is bootkube's lock file, so that its checkpointer and this one never work at once.
const standaloneLock = "/var/run/lock/pod-checkpointer.lock"

// agent is what the checkpointer's loops share.
type agent struct {
	root, hostRoot layout.Root
	node           string
	// standalone means a cluster that Keelson did not build, where there is no boot path to keep.
	standalone   bool
	store        store.Store
	core         corev1client.CoreV1Interface
	apps         appsv1client.AppsV1Interface
	certificates certificatesclient.CertificatesV1Interface
	runtime      *cri.Client
	roster       *podwatch.Mirror[*corev1.ConfigMap]
	pods         *podwatch.Watcher
	prover       *proof.Prover

	// news counts the changes that the API has reported, and listeners are woken by each.
	news      atomic.Uint64
	listeners []wake.Signal
	granting  sync.Mutex
	// boards is the latest look at them all.
	boards atomic.Pointer[map[component.Name]baton.View]
	// proved wakes the follower, and arrived says that a checkpoint may have started.
	proved, arrived wake.Signal
}

// Run is the checkpointer. It returns when ctx ends.
func Run(ctx context.Context, options Options) error {
	a := &agent{hostRoot: layout.Root(options.HostRoot)}
	if err := a.identify(&options); err != nil {
		return err
	}
	if options.LockFile != "" {
		lock, err := standby.Lock(ctx, options.LockFile)
		if errors.Is(err, context.Canceled) {
			return nil
		} else if err != nil {
			return err
		}
		defer func() { _ = lock.Close() }()
	}
	if !a.standalone {
		// First, since the credentials that the clients are about to read may be what needs mending.
		a.mendNode()
	}
	if err := a.connect(options); err != nil {
		return err
	}
	defer func() { _ = a.runtime.Close() }()
	general := a.general(options)
	loops, err := a.servers(ctx, options, general)
	if err != nil {
		return err
	}

	loops = append(loops, a.pods.Run, general.Run)
	if !a.standalone {
		f := &follower{agent: a, changed: wake.New()}
		f.front = a.newFront(f.changed)
		loops = append(loops, f.front.watch, f.front.keepEntrance, f.front.keepOutbound)
		a.proved, a.arrived = f.changed, wake.New()
		a.roster = podwatch.NewMirror[*corev1.ConfigMap](f.changed.Set)
		f.own = podwatch.NewMirror[*corev1.Node](f.changed.Set)
		loops = append(append(loops, a.keepers()...), a.watchRoster, f.watchOwnNode, f.run, a.keepKubelet, a.restartKubelets, a.followRecovery)
		loops = append(loops, a.collector(options.CollectAfter), a.weighCheckpoints)
	}
	var running sync.WaitGroup
	for _, loop := range loops {
		running.Go(func() { loop(ctx) })
	}
	running.Wait()
	return nil
}

// identify finds the node's name, and whether it is one of Keelson's.
func (a *agent) identify(options *Options) error {
	node, err := nodestate.NodeFile(a.root).Read()
	// Under baton a missing file is damage, not a sign of another kind of cluster.
	if !errors.Is(err, fs.ErrNotExist) || os.Getenv(baton.ComponentVariable) != "" {
		a.node = node.Name
		return err
	}
	if options.NodeName == "" {
		return errors.New("this is not a Keelson node, so its name is unknown\n  give it with --node-name or NODE_NAME")
	}
	a.node, a.standalone = options.NodeName, true
	options.LockFile = cmp.Or(options.LockFile, standaloneLock)
	return nil
}

func (a *agent) connect(options Options) error {
	config, err := kube.Config(options.Kubeconfig)
	if err != nil {
		return err
	}
	if a.core, err = corev1client.NewForConfig(config); err != nil {
		return err
	}
	if a.apps, err = appsv1client.NewForConfig(config); err != nil {
		return err
	}
	if a.certificates, err = certificatesclient.NewForConfig(config); err != nil {
		return err
	}
	if a.runtime, err = cri.Dial(options.RuntimeEndpoint); err != nil {
		return err
	}
	a.prover = &proof.Prover{Root: a.root, Node: a.node, Kubelet: a.core, Runtime: a.runtime}
	a.pods = podwatch.New(a.core.RESTClient(), a.node, a.isCheckpointed, func() {
		a.news.Add(1)
		for _, listener := range a.listeners {
			listener.Set()
		}
	})
	return nil
}

// configOf reads a component's own way into the API, which only a server has.
func (a *agent) configOf(name component.Name) (*rest.Config, error) {
	return kube.Config(a.root.Path(layout.Credentials(string(name)), layout.KubeconfigFile))
}

// etcdTrust reads the checkpointer's own way into etcd, which only a server has.
func (a *agent) etcdTrust() (*tls.Config, error) {
	return probe.Etcd(a.root, component.Checkpointer).Config()
}

func (a *agent) systemd(ctx context.Context) (*host.Systemd, error) {
	return host.ConnectSystemBus(ctx, a.hostRoot)
}

func (a *agent) isCheckpointed(pod *corev1.Pod) bool {
	_, onBootPath := checkpoint.ComponentOf(pod)
	return onBootPath && !a.standalone || standby.Asks(pod, a.standalone)
}

// general returns the loop that keeps the checkpoints of annotated pods.
func (a *agent) general(options Options) *standby.Loop {
	changed := wake.New()
	a.listeners = append(a.listeners, changed)
	return standby.New(standby.Config{
		Node: a.node, Store: a.store, API: a.pods, Runtime: a.runtime, Changed: changed,
		GracePeriod: options.GracePeriod, Standalone: a.standalone,
		SyncFilesystem: func(dir string) error { return host.SyncFilesystem(host.Resolve(a.hostRoot, dir)) },
		Warn: func(ctx context.Context, pod *corev1.Pod, reason, message string) error {
			return kube.Warn(ctx, a.core, pod, reason, message)
		},
	})
}

// keepers returns a loop for each boot-path component, and one that wakes them when a board changes.
func (a *agent) keepers() []func(context.Context) {
	var loops []func(context.Context)
	var boards []board.Board
	var signals []wake.Signal
	for _, name := range component.BootPath() {
		k := &keeper{agent: a, name: name, board: board.Of(a.root, name), changed: wake.New(), log: slog.With("component", name)}
		loops, boards, signals = append(loops, k.run), append(boards, k.board), append(signals, k.changed)
	}
	a.listeners = append(a.listeners, signals...)
	return append(loops, func(ctx context.Context) {
		board.Watch(ctx, func() {
			for _, signal := range signals {
				signal.Set()
			}
		}, boards...)
	})
}

// busy may go by another keeper's recent look to say that the node is busy, but never that it is calm.
func (a *agent) busy(name component.Name) string {
	if last := a.boards.Load(); last != nil && board.Now().Sub((*last)[name].Now) < busyLook/2 {
		if reason := checkpoint.Busy(name, *last); reason != "" {
			return reason
		}
	}
	views := map[component.Name]baton.View{}
	for _, other := range component.BootPath() {
		views[other] = board.Of(a.root, other).View()
	}
	a.boards.Store(&views)
	return checkpoint.Busy(name, views)
}

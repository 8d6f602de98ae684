// Package agent is the checkpointer: it keeps on a node's disk what the node needs to boot alone, and grants the batons.
package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	appsv1client "k8s.io/client-go/kubernetes/typed/apps/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/board"
	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/credentials"
	"keelson.dev/keelson/internal/cri"
	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/podwatch"
	"keelson.dev/keelson/internal/proof"
	"keelson.dev/keelson/internal/store"
	"keelson.dev/keelson/internal/wake"
)

// Options are the checkpointer's flags.
type Options struct {
	Kubeconfig      string
	RuntimeEndpoint string
	// HostRoot is where the host's whole file system is mounted, to be read.
	HostRoot string
}

// agent is what the checkpointer's loops share.
type agent struct {
	root, hostRoot layout.Root
	node           string
	store          store.Store
	core           corev1client.CoreV1Interface
	apps           appsv1client.AppsV1Interface
	runtime        *cri.Client
	pods           *podwatch.Watcher
	prover         *proof.Prover

	// news counts the changes that the API has reported, and listeners are woken by each.
	news      atomic.Uint64
	listeners []wake.Signal
	granting  sync.Mutex
}

// Run is the checkpointer. It returns when ctx ends.
func Run(ctx context.Context, options Options) error {
	a := &agent{hostRoot: layout.Root(options.HostRoot)}
	node, err := nodestate.NodeFile(a.root).Read()
	if err != nil {
		return err
	}
	a.node = node.Name
	// First, since the credentials that the clients are about to read may be what needs mending.
	a.mendNode()
	if err := a.connect(options); err != nil {
		return err
	}
	defer func() { _ = a.runtime.Close() }()
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprintf("127.0.0.1:%d", layout.CheckpointerPort))
	if err != nil {
		return err
	}

	loops := append(a.keepers(), a.pods.Run, a.keepMending, func(ctx context.Context) { a.serve(ctx, listener) })
	var running sync.WaitGroup
	for _, loop := range loops {
		running.Go(func() { loop(ctx) })
	}
	running.Wait()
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
	if a.runtime, err = cri.Dial(options.RuntimeEndpoint); err != nil {
		return err
	}
	a.prover = &proof.Prover{Root: a.root, Node: a.node, Kubelet: a.core, Runtime: a.runtime}
	a.pods = podwatch.New(a.core.RESTClient(), a.node, isParent, func() {
		a.news.Add(1)
		for _, listener := range a.listeners {
			listener.Set()
		}
	})
	return nil
}

func isParent(pod *corev1.Pod) bool {
	_, onBootPath := checkpoint.ComponentOf(pod)
	return onBootPath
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

func (a *agent) busy(name component.Name) string {
	views := map[component.Name]baton.View{}
	for _, other := range component.BootPath() {
		views[other] = board.Of(a.root, other).View()
	}
	return checkpoint.Busy(name, views)
}

func (a *agent) keepMending(ctx context.Context) {
	for wake.Pause(ctx, time.Minute) {
		a.mendNode()
	}
}

// mendNode restores the node's own files: its values, its list of servers and its certificates.
func (a *agent) mendNode() {
	err := errors.Join(nodestate.NodeFile(a.root).Mend(), nodestate.EndpointsFile(a.root).Mend())
	if node, readErr := nodestate.NodeFile(a.root).Read(); readErr == nil {
		issued, issueErr := credentials.Ensure(a.root, node, time.Now())
		if len(issued) > 0 {
			slog.Info("wrote credentials", "files", issued)
		}
		err = errors.Join(err, issueErr)
	}
	if err != nil {
		slog.Error("cannot mend the node's files", "error", err)
	}
}

// serve answers baton's probes. Readiness must not depend on the API, which depends on the checkpointer.
func (a *agent) serve(ctx context.Context, listener net.Listener) {
	mux := http.NewServeMux()
	for _, path := range []string{"/readyz", "/livez"} {
		mux.HandleFunc(path, func(http.ResponseWriter, *http.Request) {})
	}
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 5 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	_ = server.Serve(listener)
}

// Package controller runs on every master. The copy that leads admits nodes, publishes what they need to join,
// makes the servers follow the nodes' roles, and takes scheduled snapshots. No boot depends on it.
package controller

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/daemon"
	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/wake"
)

const (
	credentialsPace = 500 * time.Millisecond
	// callTimeout bounds one piece of work against the API.
	callTimeout = 10 * time.Second
)

// process is the one copy of the controller on a node.
type process struct {
	root     layout.Root
	programs *programs
	// unproven is set from when there are credentials until the API has accepted them.
	unproven atomic.Bool
}

const help = `Admit nodes, and make the servers and etcd's members follow the nodes' roles

Usage:
  controller
  controller snapshot   carry out the request on standard input, for bootstrap snapshot`

// Main runs the controller with a command line's arguments, until ctx ends.
func Main(ctx context.Context, args []string) error {
	flags := daemon.Flags("controller", help)
	_ = flags.Parse(args) // it exits on an error
	if flags.NArg() == 1 && flags.Arg(0) == "snapshot" {
		return answerSnapshot(ctx)
	}
	if flags.NArg() > 0 {
		// bootstrap knows a build that takes no snapshots by these words.
		return fmt.Errorf("unexpected argument %q\n  see: controller --help", flags.Arg(0))
	}
	// client-go logs each broken watch, and hand-overs break them on purpose.
	klog.SetLogger(klog.Logger{})
	executable, err := os.Executable()
	if err != nil {
		return err
	}
	// The port also keeps a second copy off this node, so the node's name can stand for this process in the Lease.
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprintf(":%d", layout.ControllerPort))
	if err != nil {
		return err
	}
	p := &process{programs: programsIn(filepath.Dir(executable))}
	var server sync.WaitGroup
	defer server.Wait()
	server.Go(func() { p.serve(ctx, listener) })
	p.run(ctx)
	return nil
}

// run contends for as long as the node is a server. The pod comes before the keys, and may outlast them.
func (p *process) run(ctx context.Context) {
	waiting := complaint{what: "waiting for this node's credentials"}
	for {
		name, client, err := p.connect()
		if waiting.about(ctx, err); err == nil {
			p.contend(ctx, name, client)
		}
		if !wake.Pause(ctx, credentialsPace) {
			return
		}
	}
}

func (p *process) connect() (name string, _ kubernetes.Interface, _ error) {
	node, err := nodestate.NodeFile(p.root).Read()
	if err != nil {
		return "", nil, err
	}
	if !node.IsServer() {
		return "", nil, errors.New("it is not a server")
	}
	config, err := kube.Config(p.root.Path(layout.Credentials(string(component.Controller)), layout.KubeconfigFile))
	if err != nil {
		return "", nil, err
	}
	client, err := kubernetes.NewForConfig(config)
	return node.Name, client, err
}

// contend returns when ctx ends, or the node gives up its keys, without which it can neither sign nor seal.
func (p *process) contend(ctx context.Context, name string, client kubernetes.Interface) {
	ctx, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer cancel()
	watcher.Go(func() {
		for wake.Pause(ctx, 2*credentialsPace) {
			if node, err := nodestate.NodeFile(p.root).Read(); err == nil && !node.IsServer() {
				cancel()
			}
		}
	})
	watcher.Go(func() { p.keepSnapshots(ctx, client, false) })
	p.unproven.Store(true)
	defer p.unproven.Store(false)
	contest := election{leases: client.CoordinationV1().Leases(component.Namespace), name: name, answered: func() { p.unproven.Store(false) }}
	contest.run(ctx, func(ctx context.Context) { p.lead(ctx, client) })
}

// complaint logs each new error under the same words.
type complaint struct {
	daemon.Trouble
	what string
}

func (c *complaint) about(ctx context.Context, err error) {
	if c.IsNew(ctx, err) {
		slog.Warn(c.what, "error", err)
	}
}

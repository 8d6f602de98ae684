package inspect

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"reflect"
	"strings"
	"sync"
	"time"

	"keelson.dev/keelson/internal/board"
	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/credentials"
	"keelson.dev/keelson/internal/cri"
	"keelson.dev/keelson/internal/etcd"
	"keelson.dev/keelson/internal/kubelet"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/outboundnode"
	"keelson.dev/keelson/internal/probe"
	"keelson.dev/keelson/internal/store"
)

const askTimeout = 3 * time.Second

// Node says where to find a node's files and runtime. The zero value is this machine.
type Node struct {
	// Root holds Keelson's and Kubernetes' files, and HostRoot all the others.
	Root, HostRoot  layout.Root
	RuntimeEndpoint string
}

// Report looks at the node afresh.
func (n Node) Report(ctx context.Context) (Report, error) {
	values, err := nodestate.NodeFile(n.Root).Read()
	if errors.Is(err, fs.ErrNotExist) {
		return Report{}, ErrNoNode
	} else if err != nil {
		return Report{}, err
	}
	if n.RuntimeEndpoint == "" {
		n.RuntimeEndpoint = layout.RuntimeEndpoint
	}
	runtime, err := cri.Dial(n.RuntimeEndpoint)
	if err != nil {
		return Report{}, err
	}
	defer func() { _ = runtime.Close() }()
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()

	report := Report{Version: FormatVersion, Node: values.Name, Worker: !values.IsServer(), Kubelet: kubelet.StateOf(n.Root)}
	report.Hazards = append(n.nodeHazards(values), n.sandboxHazards(ctx, runtime, values)...)
	for _, name := range component.BootPath() {
		if values.Runs(name) {
			state := n.component(name)
			report.Components = append(report.Components, state)
			// A node boots without it.
			if name != component.Events {
				report.Hazards = append(report.Hazards, n.checkpointHazards(ctx, runtime, values, state)...)
			}
		}
	}
	if verdict := outboundnode.LastVerdict(n.Root); verdict.Lasting {
		report.Outbound = verdict.Error
	}
	if report.Worker {
		report.Remnants = n.remnants(values)
	}
	var asking sync.WaitGroup
	asking.Go(func() { report.EventsMembers, report.EventsError = n.members(ctx, values, component.Events) })
	asking.Go(func() { report.Ending, report.Encryption = n.ending(ctx, values), n.encryption(values) })
	report.Members, report.EtcdError = n.members(ctx, values, component.Etcd)
	report.Front = n.front(ctx, values)
	asking.Wait()
	return report, nil
}

// remnants names what a worker has that only a server should.
func (n Node) remnants(values nodestate.Node) []string {
	var remnants []string
	if credentials.HoldsKeys(n.Root) {
		remnants = append(remnants, "the cluster's keys")
	}
	if values.Etcd != nil || values.Events != nil {
		remnants = append(remnants, "etcd's data")
	}
	for _, name := range component.ControlPlane() {
		if view := board.Of(n.Root, name).View(); view.Holder().Alive || view.Ledger.Proven != "" {
			remnants = append(remnants, "its "+string(name))
		}
	}
	return remnants
}

func (n Node) component(name component.Name) Component {
	b := board.Of(n.Root, name)
	view := b.View()
	state := Component{Name: name, Ledger: view.Ledger, Note: b.Note()}
	for _, contender := range view.Contenders {
		state.Contenders = append(state.Contenders, Contender{Contender: contender, Running: contender.Alive})
	}
	shelf := store.Store{Root: n.Root}
	proven, _ := shelf.Load(store.BootPathKey(name, view.Ledger.Proven))
	trial, _ := shelf.Load(store.BootPathKey(name, view.Ledger.Trial))
	state.Template = proven.Template
	for _, volume := range proven.Volumes {
		held := Copy{Kind: checkpoint.Secret, Name: path.Base(volume.Dir), Dir: volume.Dir}
		if strings.HasPrefix(volume.Dir, layout.CheckpointConfigMaps) {
			held.Kind = checkpoint.ConfigMap
		}
		for _, other := range trial.Volumes {
			if other.Dir == strings.Replace(volume.Dir, proven.Name, trial.Name, 1) {
				held.Changed = !reflect.DeepEqual(other.Files, volume.Files)
			}
		}
		state.Copies = append(state.Copies, held)
	}
	return state
}

func (n Node) members(ctx context.Context, values nodestate.Node, name component.Name) (members []etcd.Member, problem string) {
	if !values.Runs(name) {
		return nil, ""
	}
	trust, err := n.etcdTrust()
	if err == nil {
		members, err = etcd.Members(ctx, fmt.Sprintf("https://127.0.0.1:%d", name.Etcd().ClientPort), trust)
	}
	if err != nil {
		return nil, err.Error()
	}
	return members, ""
}

// etcdTrust has the checkpointer's credentials.
func (n Node) etcdTrust() (*tls.Config, error) {
	return probe.Etcd(n.Root, component.Checkpointer).Config()
}

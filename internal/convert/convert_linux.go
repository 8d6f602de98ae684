package convert

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/internal/board"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/cri"
	"keelson.dev/keelson/internal/host"
	"keelson.dev/keelson/internal/kubeadm"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/probe"
)

const (
	syncLimit  = 30 * time.Second
	stopLimit  = time.Minute
	startLimit = 3 * time.Minute
	// crashLimit is how many restarts of a static pod show that it will not serve.
	crashLimit = 2
)

// convert gives the node kubeadm's files and static pods. The checkpoints stay, so that undo can go back to them.
func (w *worker) convert(ctx context.Context) error {
	// It would mend every file that is about to change.
	if err := board.Of(root, component.Checkpointer).StayAside(); err != nil {
		return err
	}
	if err := w.stop(ctx, component.Checkpointer); err != nil {
		return err
	}
	node, err := nodestate.NodeFile(root).Read()
	if err != nil {
		return err
	}
	pods, err := staticPods(node, w.Order)
	if err != nil {
		return err
	}
	if err := writeKubeconfigs(root, node, w.Order, time.Now()); err != nil {
		return err
	}
	if err := w.moveKubelet(ctx, node); err != nil {
		return err
	}
	// Once the first manifest is written, the way is forward.
	if len(pods) > 0 && !hasManifest(pods) {
		// This only keeps the kubelet's start out of the API's pause, so the work goes on without it.
		_ = w.await(ctx, "the kubelet to hear from the API", syncLimit, func() error { return kubeletHasPods(ctx, node) })
		if err := w.awaitOthers(ctx, node); err != nil {
			return err
		}
	}
	// The API server stops before etcd. A kubelet starts a pod at once when the API refuses it, and not while the API hangs.
	for _, group := range [][]component.Name{{component.Etcd, component.APIServer}, {component.ControllerManager}, {component.Scheduler}} {
		group = slices.DeleteFunc(group, func(name component.Name) bool { return !node.Runs(name) })
		for _, name := range slices.Backward(group) {
			if err := w.stop(ctx, name); err != nil {
				return err
			}
		}
		for _, name := range group {
			if err := w.start(ctx, name, pods[name]); err != nil {
				return err
			}
		}
	}
	return moveBridge(root)
}

func (w *worker) moveKubelet(ctx context.Context, node nodestate.Node) error {
	if err := writeKubelet(root, w.Runtime); err != nil {
		return err
	}
	if err := w.systemd.Reload(ctx); err != nil {
		return err
	}
	if err := w.systemd.Restart(ctx, host.KubeletUnit); err != nil {
		return err
	}
	return w.await(ctx, "the kubelet, of which journalctl -u kubelet says more", startLimit, func() error {
		return probe.Dial(ctx, netip.AddrPortFrom(node.Address, layout.KubeletPort).String(), time.Second)
	})
}

func hasManifest(pods map[component.Name]kubeadm.Static) bool {
	for name := range pods {
		if _, err := os.Stat(kubeadm.ManifestPath(name)); err == nil {
			return true
		}
	}
	return false
}

// kubeletHasPods asks as the API server does.
func kubeletHasPods(ctx context.Context, node nodestate.Node) error {
	const client = layout.PKI + "/apiserver-kubelet-client"
	config, err := probe.Trust{CA: layout.PKI + "/kubelet-ca.crt", Client: client + ".crt", Key: client + ".key", ServerName: node.Name}.Config()
	if err != nil {
		return err
	}
	pods, err := once(config).Call(ctx, http.MethodGet, "https://"+netip.AddrPortFrom(node.Address, layout.KubeletPort).String()+"/pods", nil)
	if err == nil && !bytes.Contains(pods, []byte(`"kubernetes.io/config.source":"api"`)) {
		err = errors.New("it knows only static pods")
	}
	return err
}

func once(config *tls.Config) probe.Client {
	return probe.Client{Client: &http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}, Timeout: askTimeout}}
}

// awaitOthers keeps this server up while another is down, as after a power cut.
// The wait has an end, since only the checkpointer, which undo brings back, could learn that the other has been removed.
func (w *worker) awaitOthers(ctx context.Context, node nodestate.Node) error {
	lists, err := nodestate.EndpointsFile(root).Read()
	if err != nil {
		return err
	}
	for _, kind := range []struct {
		name    component.Name
		servers []string
		trust   probe.Trust
	}{{component.Etcd, lists.Etcd, probe.Etcd(root, component.Checkpointer)}, {component.APIServer, lists.API, probe.API(root, component.Checkpointer)}} {
		for _, server := range kind.servers {
			if !node.Runs(kind.name) || strings.HasPrefix(server, node.Host()+":") {
				continue
			}
			err := w.await(ctx, fmt.Sprintf("%s at %s to be ready", kind.name, server), startLimit, func() error { return answers(ctx, kind.trust, "https://"+server+"/readyz") })
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// stop lasts only until the next boot, when the checkpoint would serve again.
func (w *worker) stop(ctx context.Context, name component.Name) error {
	b := board.Of(root, name)
	if err := b.StepAside(); err != nil {
		return err
	}
	return w.await(ctx, string(name)+" to stop", stopLimit, func() error {
		if holder := b.View().Holder(); holder.Alive {
			return fmt.Errorf("the %s still holds the baton", holder.Role)
		}
		return nil
	})
}

// start writes the manifest before the checkpoint gives way for good. A boot between the two finds both,
// and whichever gets the ports serves the same data.
func (w *worker) start(ctx context.Context, name component.Name, s kubeadm.Static) error {
	if err := writeStatic(root, name, s); err != nil {
		return err
	}
	if err := board.Of(root, name).StayAside(); err != nil {
		return err
	}
	first := -1
	return w.await(ctx, "the static pod of "+string(name), startLimit, func() error {
		pods, err := w.sandboxes(ctx, name)
		if err != nil {
			return err
		}
		var container cri.Container
		if len(pods) > 0 {
			container, _ = pods[0].Container(string(name))
		}
		if container.ID == "" {
			return errors.New("the kubelet has not started it")
		}
		if first < 0 {
			first = container.Attempt
		}
		if container.Running {
			return isReady(ctx, name)
		}
		if err = errors.New("its container does not run"); container.Exited && container.Attempt >= first+crashLimit {
			return final{fmt.Errorf("the static pod of %s keeps ending%s", name, w.lastWords(ctx, container))}
		}
		return err
	})
}

func (w *worker) lastWords(ctx context.Context, container cri.Container) (text string) {
	status, err := w.runtime.Container(ctx, container.ID)
	if err != nil {
		return ""
	}
	lines, _ := cri.LastLines(root, status.LogPath, 5)
	for _, line := range lines {
		text += "\n  | " + line
	}
	return fmt.Sprintf(", with status %d %s%s", status.ExitCode, status.Message, text)
}

// sandboxes returns those of a component's plain static pod, newest first.
func (w *worker) sandboxes(ctx context.Context, name component.Name) ([]cri.Pod, error) {
	pods, err := w.runtime.Pods(ctx)
	return slices.DeleteFunc(pods, func(pod cri.Pod) bool {
		return pod.Namespace != component.Namespace || pod.Name != string(name)+"-"+w.Node || !pod.Static()
	}), err
}

func isReady(ctx context.Context, name component.Name) error {
	health := kubeadm.HealthOf(name)
	url := fmt.Sprintf("%s://127.0.0.1:%d%s", strings.ToLower(string(health.Scheme)), health.Port, health.Ready)
	if name == component.APIServer {
		return answers(ctx, probe.API(root, component.Checkpointer), url)
	}
	// The controllers now sign their own certificates, and this sends them nothing.
	return once(&tls.Config{InsecureSkipVerify: true}).Check(ctx, url)
}

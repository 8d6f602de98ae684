package inspect

import (
	"context"
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/credentials"
	"keelson.dev/keelson/internal/cri"
	"keelson.dev/keelson/internal/host"
	"keelson.dev/keelson/internal/kubelet"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/shell"
	"keelson.dev/keelson/internal/store"
	"keelson.dev/keelson/internal/version"
)

// nodeHazards checks what every boot needs before any checkpoint can run.
func (n Node) nodeHazards(values nodestate.Node) []Hazard {
	var hazards []Hazard
	add := func(remedy, format string, args ...any) {
		hazards = append(hazards, Hazard{Message: fmt.Sprintf(format, args...), Remedy: remedy})
	}
	for _, file := range []string{n.Root.Path(layout.KubeletConfig), host.Resolve(n.HostRoot, kubelet.DropInPath)} {
		if info, err := os.Stat(file); err != nil || info.Size() == 0 {
			add(n.reinstall(values), "the kubelet's file %s is missing or empty", strings.TrimPrefix(file, string(n.HostRoot)))
		}
	}
	if links, _ := filepath.Glob(host.Resolve(n.HostRoot, "/etc/systemd/system") + "/*.wants/kubelet.service"); len(links) == 0 {
		if at, err := nodestate.SupersededFile(n.Root).Read(); err == nil {
			const message = "the cluster was recovered without this server at %s, so it has shut itself down; its data is untouched until you run this"
			hazards = append(hazards, Hazard{Message: fmt.Sprintf(message, at.Format(time.RFC3339)), Remedy: "bootstrap reset", Root: true})
		} else {
			add("systemctl enable kubelet", "the kubelet is not set to start at boot")
		}
	}
	if _, err := nodestate.EndpointsFile(n.Root).Read(); err != nil {
		add(n.reinstall(values), "the proxy has no list of servers: %v", err)
	}
	hazards = append(append(hazards, addressHazards(values)...), n.logHazards(values)...)
	return slices.Concat(hazards, n.credentialHazards(values), n.shadows())
}

func (n Node) credentialHazards(values nodestate.Node) (hazards []Hazard) {
	for _, problem := range credentials.Check(n.Root, values, time.Now()) {
		hazard := Hazard{Message: problem.String(), Remedy: n.reinstall(values)}
		if problem.Path == credentials.KubeletClient && !values.IsServer() {
			hazard.Message += "; a worker cannot replace that by itself, so " + Readmit
			hazard.Remedy, hazard.Root = ReadmitCommand(values.Name), true
		}
		if !problem.Renewable {
			hazards = append(hazards, hazard)
		}
	}
	if values.IsServer() && credentials.EncryptionIsRewound(n.Root) {
		hazards = append(hazards, rewound)
	}
	return hazards
}

// sandboxHazards checks the image that every checkpoint's sandbox needs. A running one outlives its image.
func (n Node) sandboxHazards(ctx context.Context, runtime *cri.Client, values nodestate.Node) []Hazard {
	info, _ := runtime.Info(ctx)
	image := info.SandboxImage
	if image == "" {
		image, _ = nodestate.SandboxImageFile(n.Root).Read()
	}
	if image == "" {
		return nil
	}
	// A runtime that does not answer is reported with each checkpoint.
	if present, err := runtime.HasImage(ctx, image); present || err != nil {
		return nil
	}
	return []Hazard{{Message: "the sandbox image " + image + ", which every pod needs, is not on this node", Remedy: n.reinstall(values)}}
}

// shadows finds a copy of a checkpoint among the static pods, such as an editor's backup. The kubelet would take either.
func (n Node) shadows() []Hazard {
	var hazards []Hazard
	entries, _ := os.ReadDir(n.Root.Path(layout.Manifests))
	for _, entry := range entries {
		var pod corev1.Pod
		file := n.Root.Path(layout.Manifests, entry.Name())
		data, _ := os.ReadFile(file)
		if strings.HasPrefix(entry.Name(), ".") || yaml.Unmarshal(data, &pod) != nil || pod.Labels[checkpoint.ComponentLabel] == "" {
			continue
		}
		if file != (store.Store{Root: n.Root}).ManifestPath(store.Key{Namespace: pod.Namespace, Name: pod.Name}, true) {
			hazards = append(hazards, Hazard{
				Message: fmt.Sprintf("%s is a stray copy of the checkpoint %s, and the kubelet may run it instead", file, pod.Name),
				Remedy:  shell.Quote("rm", file),
			})
		}
	}
	return hazards
}

// checkpointHazards checks that a component's proven checkpoint runs now, and would start again.
func (n Node) checkpointHazards(ctx context.Context, runtime *cri.Client, values nodestate.Node, state Component) []Hazard {
	var hazards []Hazard
	add := func(remedy, format string, args ...any) {
		hazards = append(hazards, Hazard{Component: state.Name, Message: fmt.Sprintf(format, args...), Remedy: remedy})
	}
	if state.Ledger.Proven == "" {
		add("", "no revision is proven here yet, so there is no checkpoint to boot from")
		return hazards
	}
	shelf, key := store.Store{Root: n.Root}, store.BootPathKey(state.Name, state.Ledger.Proven)
	if proven, err := shelf.Load(key); err != nil {
		add("", "the checkpoint's record cannot be read: %v; the checkpointer writes it again from the DaemonSet's pod", err)
	} else if damaged := shelf.Damaged(proven, true); len(damaged) > 0 {
		add("", "the checkpoint's files are damaged: %s; a running checkpointer mends them within seconds", strings.Join(damaged, ", "))
	}
	if !state.View().StandsBy(state.Ledger.Proven) {
		add("journalctl -u kubelet --no-pager -n 50 --grep "+key.Name, "the checkpoint %s is not running", key.Name)
	}
	pod := shelf.Pod(key)
	if pod == nil {
		return hazards
	}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if present, err := runtime.HasImage(ctx, container.Image); err != nil {
			add("systemctl start containerd", "cannot tell whether the image %s is here: %v", container.Image, err)
		} else if !present && version.IsImage(container.Image) {
			add(n.reinstall(values), "the checkpoint's image %s is not on this node", container.Image)
		} else if !present {
			add("ctr -n k8s.io images pull "+container.Image, "the checkpoint's image %s is not on this node", container.Image)
		}
	}
	for _, volume := range pod.Spec.Volumes {
		if problem := n.mountProblem(volume.HostPath); problem != "" {
			add(n.reinstall(values), "the checkpoint mounts %s, %s", volume.HostPath.Path, problem)
		}
	}
	return hazards
}

func (n Node) mountProblem(source *corev1.HostPathVolumeSource) string {
	if !kubelet.Requires(source) {
		return ""
	}
	if _, err := os.Lstat(host.Resolve(n.HostRoot, source.Path)); err != nil {
		return "which does not exist"
	}
	if filepath.Dir(source.Path) == layout.BatonDir("") {
		program, err := elf.Open(n.Root.Path(source.Path, "baton"))
		if err != nil {
			return "where baton is damaged"
		}
		_ = program.Close()
	}
	return ""
}

package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/layout"
)

// identityFlags say which cluster a program belongs to and where others find it. A trial cannot judge a
// change to them: the program would be healthy, but as part of another cluster or of none.
var identityFlags = map[component.Name][]string{
	component.Etcd:   etcdIdentity,
	component.Events: etcdIdentity,
	component.APIServer: {
		"secure-port", "etcd-prefix", "etcd-servers", "etcd-servers-overrides", "encryption-provider-config", "service-cluster-ip-range",
	},
	component.ControllerManager: {"secure-port", "leader-elect-resource-name", "leader-elect-resource-namespace"},
	component.Scheduler:         {"secure-port", "leader-elect-resource-name", "leader-elect-resource-namespace"},
}

var etcdIdentity = []string{
	"name", "data-dir", "wal-dir", "config-file", "initial-cluster-state", "listen-client-urls", "listen-peer-urls",
	"listen-metrics-urls", "advertise-client-urls", "initial-advertise-peer-urls",
}

// Refuse returns why a revision must never be tried, or nil. Both pods are checkpoints;
// proven is nil for a node's first revision.
func Refuse(name component.Name, candidate, proven *corev1.Pod) error {
	next := programOf(name, candidate)
	if err := cmp.Or(next.checkBaton(), next.checkWrites(), next.checkFlags()); err != nil || proven == nil {
		return err
	}
	now := programOf(name, proven)
	var unlessSameEtcd error
	for _, flag := range identityFlags[name] {
		from, to := now.flag(flag), next.flag(flag)
		refusal := fmt.Errorf("it changes --%s from %s to %s, and that is part of the cluster's identity", flag, shown(from), shown(to))
		switch {
		case slices.Equal(from, to):
		case flag == "etcd-servers-overrides" && slices.Equal(ownOverrides(from), ownOverrides(to)):
		case flag == "etcd-servers" && sameExternalEtcd(from, to):
		case flag == "etcd-servers" && len(to) > 0 && usesProxy(from) != usesProxy(to):
			unlessSameEtcd = &EtcdMove{error: refusal, From: items(from), To: items(to), Leaves: usesProxy(from)}
		default:
			return refusal
		}
	}
	if file := now.last("encryption-provider-config"); file != "" && next.onHost(file) != now.onHost(file) {
		return fmt.Errorf("it mounts something else at %s, which holds the key to every Secret", file)
	}
	if name == component.Checkpointer {
		return next.checkHostRoot(now)
	}
	if name == component.APIServer {
		return cmp.Or(next.checkDowngrade(now), unlessSameEtcd)
	}
	if !name.IsEtcd() {
		return nil
	}
	if next.quota() < now.quota() {
		return errors.New("it lowers --quota-backend-bytes: the alarm that this can raise stops all writes, and outlasts the revision")
	}
	switch from, to := minorOf(now.Image), minorOf(next.Image); {
	case from == "" || from == to:
	case to == "":
		return fmt.Errorf("the tag of its image %s names no version, and any but %s could migrate the data beyond the earlier revision's reach", next.Image, from)
	default:
		return fmt.Errorf("its image %s takes etcd from %s to %s, after which the earlier revision could not open the data", next.Image, from, to)
	}
	return nil
}

// checkHostRoot keeps the checkpointer's view of the host, which it needs for every grant but not for its own proof.
func (p program) checkHostRoot(proven program) error {
	root := proven.last("host-root")
	if p.last("host-root") != root {
		return fmt.Errorf("it changes --host-root from %s to %s, and could then never grant again", shown(proven.flag("host-root")), shown(p.flag("host-root")))
	}
	if proven.onHost(root) == "/" && p.onHost(root) != "/" {
		return fmt.Errorf("its --host-root %s no longer leads to the host's /, so it could never grant again", root)
	}
	return nil
}

// SameMinor reports whether two checkpoints run the same minor version of their program.
func SameMinor(name component.Name, a, b *corev1.Pod) bool {
	first, second := programOf(name, a).Image, programOf(name, b).Image
	return first == second || minorOf(first) != "" && minorOf(first) == minorOf(second) ||
		name == component.Checkpointer || name == component.Proxy
}

func (p program) checkBaton() error {
	if !p.pod.Spec.HostNetwork {
		return errors.New("it leaves the host network, which is the only one at boot")
	}
	if len(p.pod.Spec.InitContainers) > 0 {
		return errors.New("it has an init container: one that needs the API or DNS would pass a trial, and then hang at boot")
	}
	if len(p.Command) < 2 || !isBaton(p.onHost(p.Command[0])) {
		return fmt.Errorf("its command %q does not begin with baton, so it would fight the checkpoint for its ports", p.Command)
	}
	if p.variable(baton.ComponentVariable) != string(p.name) {
		return fmt.Errorf("its variable %s is not %s", baton.ComponentVariable, p.name)
	}
	shared := []string{path.Join(layout.Run, string(p.name)), layout.State}
	switch p.name {
	case component.Etcd, component.Events:
		shared = append(shared, p.dataDirs()...)
	case component.Checkpointer:
		shared = append(shared, layout.Run, layout.Records, layout.Manifests, layout.CheckpointSecrets)
	}
	for _, dir := range shared {
		if p.onHost(dir) != dir {
			return fmt.Errorf("it does not mount the host's %s at that path", dir)
		}
	}
	return nil
}

// checkWrites finds a directory that the program or its baton writes, and that is mounted read-only.
func (p program) checkWrites() error {
	written := []string{path.Join(layout.Run, string(p.name))}
	switch p.name {
	case component.Etcd, component.Events:
		written = append(written, p.dataDirs()...)
	case component.Checkpointer:
		written = append(written, layout.Run, layout.Lib, layout.State, layout.Records, layout.Kubernetes, layout.Manifests,
			layout.InactiveManifests, layout.CheckpointSecrets, layout.CheckpointConfigMaps, layout.PKI)
		for _, mount := range p.VolumeMounts {
			if board := path.Clean(mount.MountPath); path.Dir(board) == layout.Run {
				written = append(written, board)
			}
		}
	}
	for _, dir := range written {
		if mount, _ := p.mountOf(dir); mount.ReadOnly {
			return fmt.Errorf("it mounts %s read-only, and has to write there", mount.MountPath)
		}
	}
	return nil
}

func (p program) dataDirs() []string {
	data := p.name.Etcd().Data
	return []string{data, data + "/member", data + "/member/wal", data + "/member/snap"}
}

func isBaton(file string) bool {
	matched, _ := path.Match(layout.BatonDir("*")+"/baton", file)
	return matched
}

func (p program) checkFlags() error {
	switch p.name {
	case component.Etcd, component.Events:
		if p.enabled("force-new-cluster") {
			return errors.New("it has --force-new-cluster, which drops the other members and the latest writes at every start")
		}
		if p.enabled("unsafe-no-fsync") {
			return errors.New("it has --unsafe-no-fsync, with which a power cut loses acknowledged writes")
		}
	case component.ControllerManager:
		if !p.runsDaemonSets() {
			return errors.New("its --controllers leaves out the DaemonSet controller, without which no later edit could take effect")
		}
	}
	return nil
}

// runsDaemonSets follows the controller manager's rule: the first mention decides, and otherwise a star does.
func (p program) runsDaemonSets() bool {
	values := p.flag("controllers")
	list := items(values)
	for _, item := range list {
		if name, off := strings.CutPrefix(item, "-"); name == "daemonset" || name == "daemonset-controller" {
			return !off
		}
	}
	return len(values) == 0 || slices.Contains(list, "*")
}

func (p program) quota() int64 {
	const etcdDefault = 2 << 30
	if quota, _ := strconv.ParseInt(p.last("quota-backend-bytes"), 0, 64); quota > 0 {
		return quota
	}
	return etcdDefault
}

func shown(values []string) string {
	if len(values) == 0 {
		return "its default"
	}
	return strings.Join(values, " and ")
}

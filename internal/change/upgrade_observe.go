package change

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/inspect"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/internal/upgrade"
	"keelson.dev/keelson/internal/version"
	"keelson.dev/keelson/internal/wake"
	"keelson.dev/keelson/pkg/config"
)

// gatherAll gives nodes that have only just booted the time to answer.
func (c *Client) gatherAll(ctx context.Context) (status.Cluster, error) {
	for began := time.Now(); ; {
		cluster, err := c.gather(ctx)
		slow := slices.IndexFunc(cluster.Nodes, func(n corev1.Node) bool { return cluster.Answers[n.Name].Err != nil && !cluster.IsOff(n.Name) })
		if err != nil || slow < 0 || time.Since(began) >= outage {
			return cluster, err
		}
		c.progress.Detail("waiting for " + cluster.Nodes[slow].Name + " to answer")
		if !wake.Pause(ctx, 2*pace) {
			return cluster, nil
		}
	}
}

// observe turns what the API and the nodes said into what a plan goes by.
func observe(cfg *config.Cluster, cluster status.Cluster, record upgrade.Record) upgrade.Cluster {
	observed := upgrade.Cluster{Kubernetes: cfg.KubernetesVersion, Build: Build(cluster), Components: map[string]upgrade.Component{}, Record: record}
	for _, name := range config.ComponentNames() {
		if !cfg.Runs(name) {
			continue
		}
		own := cfg.Components[name]
		one := upgrade.Component{
			Stored:  upgrade.Setting{Version: config.Tag(cfg.Image(name)), Emulates: config.Emulated(own.ExtraArgs)},
			Pinned:  upgrade.FollowsKubernetes(name) && own.Version != "" && !own.Fixed(),
			Follows: name == config.ComponentEventsEtcd && own.Version == "" && !own.Fixed(), Defaults: config.DefaultVersions(name),
		}
		if own.Fixed() {
			one.Fixed = own.Image
		}
		one.Copies, one.Missing = copiesOf(cfg, cluster, name)
		observed.Components[name] = one
	}
	for _, revision := range cluster.History {
		if spec, found := specIn(revision); found && revision.Labels[component.Label] == config.ComponentAPIServer {
			observed.History = append(observed.History, settingOf(config.ComponentAPIServer, spec))
		}
	}
	for _, name := range cluster.Names() {
		observed.Nodes = append(observed.Nodes, nodeOf(cluster, name, record.Rebuild != nil))
	}
	return observed
}

func nodeOf(cluster status.Cluster, name string, rebuilding bool) upgrade.Node {
	node := cluster.Node(name)
	if node == nil {
		return upgrade.Node{Name: name, Silence: "it is a server, and has no Node", Runs: config.ComponentNames()}
	}
	info := node.Status.NodeInfo
	observed := upgrade.Node{Name: name, Kubelet: info.KubeletVersion, Architecture: info.Architecture}
	// A kubelet lists its fifty largest images.
	if count := len(node.Status.Images); count > 0 && count < 50 {
		for _, image := range nodeImagesOf(node) {
			observed.Builds = append(observed.Builds, config.Tag(image))
		}
	}
	// One that joined in the middle of a change of build may have no checkpointer until it gets the programs.
	if err := cluster.Answers[name].Err; err != nil && (!rebuilding || cluster.IsOff(name)) {
		observed.Silence = err.Error()
	}
	observed.Runs = slices.DeleteFunc(config.ComponentNames(), func(of string) bool { return !mayRun(cluster, node, of) })
	return observed
}

func mayRun(cluster status.Cluster, node *corev1.Node, name string) bool {
	roles := roster.RolesOf(node)
	switch {
	case component.Name(name).OnBootPath():
		return cluster.Runs(roles, component.Name(name))
	case name == config.ComponentController:
		return slices.Contains(roles, roster.ControlPlane)
	}
	return true
}

// copiesOf lists a component's template, its pods, and the checkpoints that a node could start.
func copiesOf(cfg *config.Cluster, cluster status.Cluster, name string) (copies []upgrade.Copy, missing bool) {
	add := func(where string, spec corev1.PodSpec) {
		copies = append(copies, upgrade.Copy{Where: where, Setting: settingOf(name, spec), Build: buildIn(cfg, name, spec)})
	}
	for _, set := range cluster.DaemonSets {
		if set.Name == name {
			add("in its DaemonSet", set.Spec.Template.Spec)
		}
	}
	for _, deployment := range cluster.Deployments {
		if deployment.Name == name {
			add("in its Deployment", deployment.Spec.Template.Spec)
		}
	}
	missing = len(copies) == 0
	for _, pod := range cluster.Pods {
		ended := pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
		ours := strings.HasPrefix(pod.Name, name+"-") && checkpoint.MainContainer(component.Name(name), &pod.Spec) != nil
		if ours && !ended && pod.DeletionTimestamp == nil && pod.Annotations[corev1.MirrorPodAnnotationKey] == "" {
			add("in pod "+pod.Name, pod.Spec)
		}
	}
	for _, node := range cluster.Names() {
		for _, state := range cluster.Answers[node].Report.Components {
			if string(state.Name) == name {
				for _, spec := range checkpointsOf(cluster, state) {
					add("in a checkpoint on "+node, spec)
				}
			}
		}
	}
	return copies, missing
}

// checkpointsOf finds the active ones by their mirror pods, or the proven one by its template. One that it cannot find is
// of an unknown version. A retired one comes back only beside a proven one of its own minor version.
func checkpointsOf(cluster status.Cluster, state inspect.Component) (specs []corev1.PodSpec) {
	for _, revision := range []string{state.Ledger.Proven, state.Ledger.Trial} {
		mirror := slices.IndexFunc(cluster.Pods, func(pod corev1.Pod) bool {
			return pod.Labels[checkpoint.ComponentLabel] == string(state.Name) && pod.Labels[checkpoint.RevisionLabel] == revision
		})
		switch {
		case revision == "":
		case mirror >= 0:
			specs = append(specs, cluster.Pods[mirror].Spec)
		case revision == state.Ledger.Proven:
			var spec corev1.PodSpec
			for _, template := range cluster.History {
				if template.Labels[component.Label] == string(state.Name) && template.Labels[appsv1.ControllerRevisionHashLabelKey] == state.Template {
					spec, _ = specIn(template)
				}
			}
			specs = append(specs, spec)
		}
	}
	return specs
}

func specIn(revision appsv1.ControllerRevision) (corev1.PodSpec, bool) {
	var set appsv1.DaemonSet
	err := json.Unmarshal(revision.Data.Raw, &set)
	return set.Spec.Template.Spec, err == nil
}

func settingOf(name string, spec corev1.PodSpec) upgrade.Setting {
	main := checkpoint.MainContainer(component.Name(name), &spec)
	if main == nil {
		return upgrade.Setting{}
	}
	return upgrade.Setting{Version: config.Tag(main.Image), Emulates: config.Emulated(slices.Concat(main.Command, main.Args))}
}

// buildIn goes by baton, or else by the node image, unless the configuration has chosen another.
func buildIn(cfg *config.Cluster, name string, spec corev1.PodSpec) string {
	owner := config.ComponentCheckpointer
	if name == config.ComponentController {
		owner = name
	}
	if build := batonOf(spec); build != "" || cfg.Image(owner) != version.Image() {
		return build
	}
	for _, image := range imagesIn(spec) {
		if build, isOurs := version.OfImage(image); isOurs {
			return build
		}
	}
	return ""
}

func imagesIn(spec corev1.PodSpec) (images []string) {
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		images = append(images, container.Image)
	}
	return images
}

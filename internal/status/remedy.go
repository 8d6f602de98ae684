package status

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/inspect"
	"keelson.dev/keelson/internal/roster"
)

// Reapply restores whatever of the stored configuration is missing from the cluster.
const Reapply = "bootstrap config get | bootstrap apply --config -"

const (
	kubectl       = "kubectl -n " + component.Namespace
	controllerLog = kubectl + " logs -l " + component.Label + "=" + string(component.Controller)
)

// wayBack returns the command that takes a component back to its proven revision.
func (c Cluster) wayBack(state inspect.Component) string {
	var commands []string
	daemonSet := c.daemonSet(state.Name)
	for _, held := range state.Copies {
		missing := strings.Contains(state.Note.Obstacle, string(held.Kind)+" "+held.Name+" does not exist")
		if (held.Changed || missing) && daemonSet != nil && mountsWhole(daemonSet.Spec.Template.Spec, held) {
			commands = append(commands, restore(held, missing))
		}
	}
	wanted, proven := c.revision(state.Name, ""), c.revision(state.Name, state.Template)
	switch {
	case proven != nil && proven.Revision != wanted.Revision && (len(commands) == 0 || !c.sameSpec(state.Name, proven)):
		commands = append(commands, fmt.Sprintf("%s --to-revision=%d", component.Undo(state.Name), proven.Revision))
	case len(commands) > 0:
	case proven != nil && state.Note.Obstacle == "":
		// The template is the one that worked, so all that is left is to try again.
		commands = append(commands, retry(state))
	default:
		commands = append(commands, component.Undo(state.Name))
	}
	return strings.Join(commands, " && ")
}

func retry(state inspect.Component) string { return kubectl + " delete pod " + state.Note.Pod }

func remove(node string) string { return "bootstrap node remove " + node + " --yes" }

// replace returns the commands that free a lost machine's name, and print the one that joins it again.
func replace(node string, roles []roster.Role) string {
	command := remove(node) + " && bootstrap token create"
	if len(roles) > 0 {
		command += " --role " + roles[0].Word()
	}
	return command + " --node " + node
}

// mountsWhole reports whether the checkpoint's copy has every key under its own name, and so can restore the object.
func mountsWhole(spec corev1.PodSpec, held inspect.Copy) bool {
	return slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool {
		if held.Kind == checkpoint.Secret {
			return v.Secret != nil && v.Secret.SecretName == held.Name && len(v.Secret.Items) == 0
		}
		return v.ConfigMap != nil && v.ConfigMap.Name == held.Name && len(v.ConfigMap.Items) == 0
	})
}

func restore(held inspect.Copy, missing bool) string {
	kind := "configmap"
	if held.Kind == checkpoint.Secret {
		kind = "secret generic"
	}
	command := fmt.Sprintf("%s create %s %s --from-file=%s", kubectl, kind, held.Name, held.Dir)
	if !missing {
		command += " --dry-run=client -o yaml | " + kubectl + " replace -f -"
	}
	return command
}

func changedData(state inspect.Component) string {
	var text string
	for _, held := range state.Copies {
		if held.Changed {
			text += fmt.Sprintf("; %s %s has changed, and this node has its earlier data", held.Kind, held.Name)
		}
	}
	return text
}

// revision returns the entry of a DaemonSet's history with this hash, or for "" the present one. It may be nil.
func (c Cluster) revision(name component.Name, hash string) *appsv1.ControllerRevision {
	var found *appsv1.ControllerRevision
	for i, revision := range c.History {
		matches := hash == "" || revision.Labels[appsv1.ControllerRevisionHashLabelKey] == hash
		if revision.Labels[component.Label] == string(name) && matches && (found == nil || revision.Revision > found.Revision) {
			found = &c.History[i]
		}
	}
	return found
}

// sameSpec reports whether the present template differs from an earlier one at most by a restart.
func (c Cluster) sameSpec(name component.Name, earlier *appsv1.ControllerRevision) bool {
	specOf := func(revision *appsv1.ControllerRevision) string {
		_, spec, _ := strings.Cut(string(revision.Data.Raw), `"containers":`)
		return spec
	}
	return specOf(earlier) == specOf(c.revision(name, ""))
}

var complaint = regexp.MustCompile(`(?i)^E\d{4} |^F\d{4} |^error|"level":"(fatal|error|panic)"|not defined|^invalid |^panic`)

// gist picks the line of a program's last words that most likely says why it failed. One that was killed has none.
func gist(log []string) string {
	for _, line := range slices.Backward(log) {
		if complaint.MatchString(line) {
			return line
		}
	}
	return ""
}

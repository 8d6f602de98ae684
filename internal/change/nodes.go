package change

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/inspect"
	"keelson.dev/keelson/internal/kubelet"
	"keelson.dev/keelson/internal/manifest"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/internal/wake"
)

// zoning is a Node's new zone, or nil for none.
type zoning struct {
	node string
	zone *string
}

// planNodes finds the kubelets that have other settings, and the Nodes whose zone or taint is to change.
func (p *Plan) planNodes(cluster status.Cluster, running Running) {
	wanted := kubelet.Digest(p.config.Kubelet.JSON())
	reconfigured := wanted != kubelet.Digest(running.Kubelet.JSON())
	schedulable := p.config.ControlPlane.Schedulable
	for _, node := range cluster.Nodes {
		answer := cluster.Answers[node.Name]
		switch state := answer.Report.Kubelet; {
		case cluster.IsOff(node.Name):
			p.note("node %s is down; apply again when it is back, to give it the kubelet settings", node.Name)
		case state == nil && reconfigured, state != nil && (state.Digest != wanted || state.Verdict.Failed()):
			// The same settings need no restart, and only clear the verdict on those that failed.
			if p.kubelets = append(p.kubelets, node.Name); state == nil || state.Digest != wanted {
				p.Changes = append(p.Changes, Change{Action: "restart", Object: "the kubelet of " + node.Name + ", with new settings"})
			}
		}
		// A label that was set by hand, or by a cloud, stays until the declared zone changes.
		was, _ := running.Node(node.Name)
		if declared, listed := p.config.Node(node.Name); listed && declared.Zone != was.Zone && declared.Zone != node.Labels[corev1.LabelTopologyZone] {
			z := zoning{node: node.Name}
			if declared.Zone != "" {
				z.zone = &declared.Zone
			}
			p.zones, p.Changes = append(p.zones, z), append(p.Changes, Change{Action: "label", Object: "Node " + node.Name + " with its zone, " + shown(declared.Zone)})
		}
		// A taint that was set or removed by hand stays so until the setting changes.
		switched := running.Lost != nil || running.ControlPlane.Schedulable != schedulable
		if switched && slices.Contains(roster.RolesOf(&node), roster.ControlPlane) && slices.ContainsFunc(node.Spec.Taints, roster.IsMasterTaint) == schedulable {
			p.taints = append(p.taints, node.Name)
			p.Changes = append(p.Changes, Change{Action: map[bool]string{true: "untaint", false: "taint"}[schedulable], Object: "Node " + node.Name})
		}
	}
}

// setLabel takes the label off if value is nil.
func (c *Client) setLabel(ctx context.Context, node, label string, value *string) error {
	return c.persist(ctx, func(ctx context.Context) error {
		_, err := c.client.CoreV1().Nodes().Patch(ctx, node, types.MergePatchType, metadataPatch("labels", label, value), metav1.PatchOptions{})
		return err
	})
}

func metadataPatch(field, key string, value *string) []byte {
	entry, _ := json.Marshal(map[string]*string{key: value}) // it cannot fail for this type
	return fmt.Appendf(nil, `{"metadata":{%q:%s}}`, field, entry)
}

func (c *Client) setTaint(ctx context.Context, name string, tainted bool) error {
	return c.persist(ctx, func(ctx context.Context) error {
		node, err := c.client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, roster.IsMasterTaint); tainted {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: roster.ControlPlane.Label(), Effect: corev1.TaintEffectNoSchedule})
		}
		_, err = c.client.CoreV1().Nodes().Update(ctx, node, metav1.UpdateOptions{FieldManager: manifest.FieldManager})
		return err
	})
}

// setKubelet has a node try the settings, and waits for its verdict. The node needs no help to finish.
func (c *Client) setKubelet(ctx context.Context, node string, settings []byte) error {
	id := rand.Text()
	for waitingFor := "its checkpointer"; ; {
		state, err := c.kubeletState(ctx, node)
		switch {
		case err != nil:
			// The way to the node leads through the kubelet that is being restarted.
			if ctx.Err() == nil {
				waitingFor = "an answer: " + err.Error()
			}
		case state == nil:
			return fmt.Errorf("the checkpointer of %s does not know its kubelet's settings, and so cannot change them", node)
		case state.Verdict.ID == id && state.Verdict.Failed():
			return Failure{status.KubeletProblem(node, state.Verdict)}
		case state.Verdict.ID == id:
			return nil
		case state.Pending != "":
			waitingFor = "the kubelet to prove its settings"
		default:
			// Also after a reboot, which makes a node forget the request.
			if _, err := c.ask(ctx, node, "kubelet-settings", id, base64.StdEncoding.EncodeToString(settings)); err != nil {
				waitingFor = "it to take the settings: " + err.Error()
			}
		}
		if err := c.pauseFor(ctx, node, waitingFor); err != nil {
			return err
		}
	}
}

// pauseFor comes between two looks at a node. It fails once the time is up.
func (c *Client) pauseFor(ctx context.Context, node, waitingFor string) error {
	c.progress.Detail(node + ": waiting for " + waitingFor)
	if !wake.Pause(ctx, 2*pace) {
		return fmt.Errorf("%s: gave up waiting for %s: %w", node, waitingFor, ctx.Err())
	}
	return nil
}

func (c *Client) kubeletState(ctx context.Context, node string) (*kubelet.State, error) {
	var report inspect.Report
	output, err := c.ask(ctx, node, "report")
	if err == nil {
		err = json.Unmarshal(output, &report)
	}
	return report.Kubelet, err
}

func (c *Client) ask(ctx context.Context, node string, subcommand ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	pods, err := c.client.CoreV1().Pods(component.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node})
	if err != nil {
		return nil, err
	}
	return c.surveyor.Ask(ctx, node, pods.Items, subcommand...)
}
